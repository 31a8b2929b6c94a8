#include "edit/models.hpp"

#include "edit/edit.hpp"
#include "edit/layouts.hpp"
#include "edit/live_adapter.hpp"
#include "edit/recipe.hpp"
#include "edit/root_check.hpp"
#include "edit/transforms.hpp"
#include "ferry/edits.h"
#include "load/open.hpp"
#include "load/root.hpp"
#include "models/files.hpp"
#include "models/layouts.hpp"
#include "read/pass.hpp"

namespace ferry::core {
namespace {

/// A GGUF model has its config in its metadata.
bool describes_itself(const Checkpoint& model) {
  const auto has = [&model](std::string_view file) { return model.companion(file) != nullptr; };
  return has(models::config_file) || has(models::params_file) ||
         std::any_of(models::pipeline_files.begin(), models::pipeline_files.end(), has) ||
         layout_of(model) == models::gguf_layout;
}

/// A root is meant for trainers' checkpoints. A model's folder among them has no such key, or has only its body there.
std::unique_ptr<Checkpoint> open_with_root_or_whole(const std::shared_ptr<Context>& context, OpenRequest& opening) {
  if (opening.root.empty()) return open_checkpoint(context, opening);
  std::exception_ptr no_such_root;
  try {
    auto model = open_checkpoint(context, opening);
    if (!is_cut_by_root(*model)) return model;
  } catch (const Error& error) {
    if (error.code() != Errc::not_found) throw;
    no_such_root = std::current_exception();
  }
  opening.root.clear();
  auto whole = open_checkpoint(context, opening);
  if (no_such_root && (!describes_itself(*whole) || !likely_roots(*whole).empty()))
    std::rethrow_exception(no_such_root);
  context->notice(FERRY_NOTICE_NOTE, concat("took all of ", whole->name, ", which is a model without the root"));
  return whole;
}

std::unique_ptr<Checkpoint> open_weights(const ferry_model_request& request, Catalog& catalog) {
  const Checkpoint& merged = catalog.checkpoint();
  OpenRequest opening{.origin = {std::string{view(request.path)}},
                      .root = std::string{view(request.root)},
                      .verifies = merged.arena().verifies,
                      .settings = catalog.session().settings(),
                      .outer = &catalog.session()};
  if (opening.origin.path == "-") throw Error(Errc::invalid_argument, "a model cannot come from standard input");
  auto model = open_with_root_or_whole(merged.arena().shared_context(), opening);
  if (!catalog.companions_path.empty() && !describes_itself(*model)) {
    opening.companions = catalog.companions_path;
    catalog.has_lead_taken_companions |= request.like == nullptr;
    model = open_checkpoint(merged.arena().shared_context(), opening);
  }
  const std::vector<std::string> roots = opening.root.empty() ? likely_roots(*model) : std::vector<std::string>{};
  if (roots.size() != 1) return model;
  merged.context().notice(FERRY_NOTICE_NOTE, concat("took the weights under ", quote(roots[0]), " in ", model->name));
  return select_root(*model, roots[0]);
}

/// Empty if the model has it already, or if nothing tells.
std::string layout_to_give(const Checkpoint& model, const Checkpoint* like) {
  const std::string wanted = like == nullptr ? "" : layout_of(*like);
  if (wanted.empty()) return layout_for_saving(model, "", true);
  const std::string present = layout_of(model);
  return present.empty() || present == wanted ? "" : wanted;
}

/// Those of the session's options that the fold has too.
Settings folding_settings(const Session& session) {
  Settings settings;
  for (const ferry_option& option : transform_named(FERRY_ADAPTER_TRANSFORM, session.context().registry).options) {
    if (const auto value = session.option(option.name)) settings[option.name] = *value;
  }
  return settings;
}

}  // namespace

std::unique_ptr<Checkpoint> open_model(const ferry_model_request& request, Catalog& catalog) {
  if (!catalog.is_chosen_by_user())
    throw Error(Errc::denied, "only a format that was asked for by name may open other models");
  const auto* like = static_cast<const Checkpoint*>(request.like);
  auto model = open_weights(request, catalog);
  if (like != nullptr && !describes_itself(*model)) {
    model->arena().depend_on(like->shared_arena());
    model->take_companions(*like);
  }
  within([&] { return "in " + model->name; },
         [&] {
           require_model_within_root(*model, *model, {model->context(), FERRY_OPTION_WRITE, {}});
           if (request.adapter.size == 0) refuse_live_adapter(*model, "name it as FOLDER+FOLDER");
         });
  within([&] { return "cannot dequantise " + model->name; },
         [&] {
           Session session{model->context(), FERRY_OPTION_WRITE, {}};
           dequantise(model, session);
         });

  EditRequest edits{.layouts = {.to = layout_to_give(*model, like)}, .is_read_as_floats = true};
  if (request.adapter.size > 0) {
    edits.steps.push_back({FERRY_ADAPTER_TRANSFORM, {{std::string{view(request.adapter)}, nullptr, 1}}});
    edits.settings = folding_settings(catalog.session());
  }
  if (!edits.layouts.to.empty() || !edits.steps.empty()) model = edit(*model, edits);
  require_proportionate(*model);

  Checkpoint& merged = catalog.checkpoint();
  const ferry_operand as_operand{model.get(), 1, {}};
  merged.recipe += recipe_of_transform(*model, {&as_operand, 1}, {});
  merged.arena().depend_on(model->shared_arena());
  catalog.is_recipe = true;
  return model;
}

std::unique_ptr<Checkpoint> take_companions(const Checkpoint& model, Catalog& catalog) {
  Checkpoint& merged = catalog.checkpoint();
  if (catalog.companions_path.empty() || catalog.has_lead_taken_companions) {
    merged.take_companions(model);
    return nullptr;
  }
  take_named_companions(catalog.companions_path, merged.arena(), catalog.session());
  return std::make_unique<Checkpoint>(merged.shared_arena());
}

}  // namespace ferry::core
