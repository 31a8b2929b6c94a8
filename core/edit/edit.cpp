#include "edit/edit.hpp"

#include "edit/casting.hpp"
#include "edit/layouts.hpp"
#include "edit/naming.hpp"
#include "edit/recipe.hpp"
#include "edit/ties.hpp"
#include "edit/transforms.hpp"
#include "ferry/edits.h"
#include "model/ledger.hpp"
#include "model/reconcile.hpp"
#include "models/ggml.hpp"
#include "tree_metadata/packing.hpp"
#include "tree_metadata/typed_text.hpp"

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

/// The type that a typed format's readers insist on: the one that a GGUF model's key must have, or else the one that
/// the key has. Empty for a string.
std::string type_of_key(const Checkpoint& checkpoint, const std::string& key) {
  const Value* old = checkpoint.find_metadata(key);
  const Value* architecture = checkpoint.find_metadata(std::string{models::gguf_architecture_key});
  const std::string_view known = architecture == nullptr ? "" : models::gguf_type_of_key(key, architecture->text);
  // Some numbers may be lists, with one for each layer.
  if (!known.empty() && (old == nullptr || !old->is(Value::Kind::list))) return std::string{known};
  return old == nullptr || old->is(Value::Kind::string) ? "" : to_typed_text(*old).type;
}

Value parse_typed(const std::string& text, const std::string& type, const Context& context) {
  if (type != "bool") return from_typed_text({text, type}, context.limits.get(FERRY_LIMIT_OBJECTS));
  if (text != "true" && text != "false") throw Error(Errc::invalid_argument, "write true or false");
  return Value::boolean(text == "true");
}

void set_metadata(Checkpoint& checkpoint, const std::string& key, const std::string& text) {
  if (key.empty() || key == tree_metadata_key)
    throw Error(Errc::invalid_argument, "--metadata cannot set " + quote(key));
  const std::string type = type_of_key(checkpoint, key);
  if (type.empty()) return checkpoint.set_metadata(key, Value::string(text));
  try {
    checkpoint.set_metadata(key, parse_typed(text, type, checkpoint.context()));
  } catch (const Error& error) {
    throw Error(Errc::invalid_argument,
                concat("metadata ", quote(key), " has the type ", type, ", and cannot be ", quote(text)),
                error.message());
  }
}

}  // namespace

std::unique_ptr<Checkpoint> apply_edits(const Checkpoint& source, const EditRequest& request,
                                        const std::shared_ptr<Arena>& arena, Session& session, Workers& workers) {
  const std::string_view dtype = request.casting.dtype ? request.casting.dtype->name : "";
  auto checkpoint = request.naming.is_empty()
                        ? source.copy(arena)
                        : select_and_rename(source, request.naming, !dtype.empty(), arena, session);
  if (!request.naming.is_empty()) own_ledger(*checkpoint).is_restructured = true;
  if (request.naming.renames_any() && checkpoint->chosen_layout != FERRY_KEEP_LAYOUT) checkpoint->chosen_layout.clear();
  if (session.option("skip-data") != "true") restore_ties(*checkpoint, session, workers);
  apply_transforms(checkpoint, dtype, session, request.steps);
  const Layouts& layouts = request.layouts;
  if (!layouts.reversed_map.empty()) apply_map(checkpoint, layouts.reversed_map, true, dtype, session);
  for (const Step& step : request.steps)
    apply_step(checkpoint, step, request.is_read_as_floats ? dtype::f32.name : dtype, layouts.from, session);
  if (!layouts.map.empty()) apply_map(checkpoint, layouts.map, false, dtype, session);
  if (!layouts.to.empty()) {
    change_layout(checkpoint, layouts.from, layouts.to, dtype, session);
  } else if (!layouts.from.empty() && request.steps.empty()) {
    throw Error(Errc::invalid_argument, "--from-layout has no effect without --layout or --lora");
  }
  reconcile_tree(*checkpoint);
  if (request.drops_ties) drop_ties(checkpoint, session);
  apply_casting(*checkpoint, request.casting, session);
  // The architecture comes first, since it decides the types of other keys.
  TextPairs metadata = request.metadata;
  std::stable_partition(metadata.begin(), metadata.end(),
                        [](const auto& entry) { return entry.first == models::gguf_architecture_key; });
  for (const auto& [key, text] : metadata) set_metadata(*checkpoint, key, text);
  const auto is_structural = [](const auto& entry) { return models::is_structural_gguf_key(entry.first); };
  if (std::any_of(metadata.begin(), metadata.end(), is_structural)) own_ledger(*checkpoint).is_restructured = true;
  if (!metadata.empty() && metadata.front().first == models::gguf_architecture_key)
    require_true_architecture(*checkpoint);
  return checkpoint;
}

std::unique_ptr<Checkpoint> edit(const Checkpoint& source, const EditRequest& request) {
  return within([&] { return "cannot edit " + (source.name.empty() ? "the checkpoint" : source.name); },
                [&] {
                  Session session{source.context(), FERRY_OPTION_WRITE, request.settings};
                  Workers workers{source.context().budget};
                  auto edited = apply_edits(source, request, arena_over(source.shared_arena()), session, workers);
                  edited->recipe += recipe_of(request);
                  Ledger& ledger = own_ledger(*edited);
                  ledger.is_edited = true;
                  ledger.settings = request.settings;
                  return edited;
                });
}

}  // namespace ferry::core
