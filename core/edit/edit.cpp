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

/// A key that is there keeps its type, which a typed format's readers insist on.
void set_metadata(Checkpoint& checkpoint, const std::string& key, const std::string& text) {
  if (key.empty() || key == tree_metadata_key)
    throw Error(Errc::invalid_argument, "--metadata cannot set " + quote(key));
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

}  // namespace

std::unique_ptr<Checkpoint> apply_edits(const Checkpoint& source, const EditRequest& request,
                                        const std::shared_ptr<Arena>& arena, Session& session, Workers& workers) {
  const std::string_view dtype = request.casting.dtype ? request.casting.dtype->name : "";
  auto checkpoint = request.naming.is_empty()
                        ? source.copy(arena)
                        : select_and_rename(source, request.naming, !dtype.empty(), arena, session);
  if (request.naming.renames_any() && checkpoint->chosen_layout != FERRY_KEEP_LAYOUT) checkpoint->chosen_layout.clear();
  if (session.option("skip-data") != "true") restore_ties(*checkpoint, session, workers);
  apply_transforms(checkpoint, dtype, session, request.steps);
  const Layouts& layouts = request.layouts;
  if (!layouts.reversed_map.empty()) apply_map(checkpoint, layouts.reversed_map, true, session);
  for (const Step& step : request.steps) apply_step(checkpoint, step, dtype, layouts.from, session);
  if (!layouts.map.empty()) apply_map(checkpoint, layouts.map, false, session);
  if (!layouts.to.empty()) {
    change_layout(checkpoint, layouts.from, layouts.to, session);
  } else if (!layouts.from.empty() && request.steps.empty()) {
    throw Error(Errc::invalid_argument, "--from-layout has no effect without --layout or --lora");
  }
  reconcile_tree(*checkpoint);
  if (request.drops_ties) drop_ties(checkpoint, session);
  apply_casting(*checkpoint, request.casting, session);
  for (const auto& [key, text] : request.metadata) set_metadata(*checkpoint, key, text);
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
