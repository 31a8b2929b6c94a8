#include "edit/edit.hpp"

#include "annex/annex.hpp"
#include "annex/typed_text.hpp"
#include "edit/casting.hpp"
#include "edit/naming.hpp"
#include "edit/ties.hpp"
#include "edit/transforms.hpp"
#include "ferry/tree.hpp"
#include "model/ledger.hpp"
#include "model/reconcile.hpp"

namespace ferry::core {
namespace {

/// So that what an edit opens and computes goes with its result, however long the source lives.
std::shared_ptr<Arena> arena_over(const std::shared_ptr<Arena>& base) {
  auto arena = std::make_shared<Arena>(base->shared_context());
  arena->depend_on(base);
  arena->model_folder = base->model_folder;
  arena->verifies = base->verifies;
  arena->mapping = base->mapping;
  return arena;
}

template <class... Parts>
void add_line(std::string& recipe, std::string_view edit, const Parts&... parts) {
  recipe += edit;
  (append_json_string(recipe, parts), ...);
  recipe += '\n';
}

/// Of all but the steps' operands.
std::string recipe_of(const EditRequest& request) {
  std::string recipe;
  for (const std::string& glob : request.naming.includes) add_line(recipe, "include", glob);
  for (const std::string& glob : request.naming.excludes) add_line(recipe, "exclude", glob);
  for (const std::string& prefix : request.naming.stripped_prefixes) add_line(recipe, "strip-prefix", prefix);
  for (const auto& [pattern, replacement] : request.naming.renames) add_line(recipe, "rename", pattern, replacement);
  add_line(recipe, "add-prefix", request.naming.added_prefix);
  for (const Step& step : request.steps) add_line(recipe, "transform", step.transform);
  add_line(recipe, "tied", request.drops_ties ? "drop" : "keep");
  if (const Casting& casting = request.casting; casting.dtype) {
    add_line(recipe, "cast", casting.dtype->name, casting.casts_all ? "all" : "", concat(int(casting.on_overflow)));
    for (const std::string& glob : casting.kept) add_line(recipe, "keep", glob);
  }
  for (const auto& [key, value] : request.metadata) add_line(recipe, "metadata", key, value);
  for (const auto& [name, value] : request.settings) add_line(recipe, "option", name, value);
  return recipe;
}

/// A config decides values too, though no tensor is read from it. Its bytes count, since a server may give no version.
void add_config(const Checkpoint& checkpoint, std::string_view name, std::string& recipe) {
  try {
    const Source* file = checkpoint.companion(name);
    if (file == nullptr || file->size() > checkpoint.context().limits.get(FERRY_LIMIT_HEADER_BYTES)) return;
    std::string bytes(file->size(), '\0');
    file->read(0, std::as_writable_bytes(std::span{bytes}));
    add_line(recipe, "config", name, hex(bytes));
  } catch (const Error& error) {
    // An edit that needs the config fails by itself.
    if (error.code() == Errc::cancelled) throw;
  }
}

void add_to_recipe(const Operands& operands, std::string& recipe) {
  for (const ferry_operand& operand : operands.all()) {
    const auto& checkpoint = static_cast<const Checkpoint&>(*operand.checkpoint);
    add_line(recipe, "operand", real_text(operand.strength), checkpoint.recipe);
    add_config(checkpoint, "adapter_config.json", recipe);
    for (const FilePool::Member* file : checkpoint.arena().files())
      add_line(recipe, "file", file->path().filename().native(), concat(file->status().modified_ns));
  }
}

/// A key that is there keeps its type, which a typed format's readers insist on.
void set_metadata(Checkpoint& checkpoint, const std::string& key, const std::string& text) {
  if (key.empty() || key == annex_key) throw Error(Errc::invalid_argument, "--metadata cannot set " + quote(key));
  const Value* old = checkpoint.find_metadata(key);
  if (old == nullptr || old->is(Value::Kind::string)) return checkpoint.set_metadata(key, Value::string(text));
  const std::string type = to_typed_text(*old).type;
  try {
    checkpoint.set_metadata(key, from_typed_text({text, type}, checkpoint.context().limits.get(FERRY_LIMIT_OBJECTS)));
  } catch (const Error& error) {
    throw Error(Errc::invalid_argument,
                concat("metadata ", quote(key), " has the type ", type, ", and cannot be ", quote(text)),
                error.message());
  }
}

std::unique_ptr<Checkpoint> apply(const Checkpoint& source, const EditRequest& request) {
  Session session{source.context(), FERRY_OPTION_WRITE, request.settings};
  const std::string_view dtype = request.casting.dtype ? request.casting.dtype->name : "";
  const auto arena = arena_over(source.shared_arena());
  auto checkpoint = request.naming.is_empty()
                        ? source.copy(arena)
                        : select_and_rename(source, request.naming, !dtype.empty(), arena, session);
  checkpoint->recipe += recipe_of(request);
  if (!dtype.empty() || !request.steps.empty()) add_config(source, "config.json", checkpoint->recipe);
  Workers workers{source.context().budget};
  restore_ties(*checkpoint, session, workers);
  apply_transforms(checkpoint, dtype, session);
  for (const Step& step : request.steps) {
    const Operands operands{source, step.operands};
    if (operands.all().empty() && !step.operands.empty()) continue;
    apply_step(checkpoint, source.context().registry.require(ExtensionKind::transform, step.transform), operands, dtype,
               session);
    add_to_recipe(operands, checkpoint->recipe);
  }
  reconcile_tree(*checkpoint);
  if (request.drops_ties) drop_ties(checkpoint, session);
  apply_casting(*checkpoint, request.casting, session);
  for (const auto& [key, text] : request.metadata) set_metadata(*checkpoint, key, text);
  Ledger& ledger = own_ledger(*checkpoint);
  ledger.is_edited = true;
  ledger.settings = request.settings;
  return checkpoint;
}

}  // namespace

std::unique_ptr<Checkpoint> edit(const Checkpoint& source, const EditRequest& request) {
  return within([&] { return "cannot edit " + (source.name.empty() ? "the checkpoint" : source.name); },
                [&] { return apply(source, request); });
}

}  // namespace ferry::core
