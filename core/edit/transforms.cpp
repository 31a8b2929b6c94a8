#include "edit/transforms.hpp"

#include "edit/layouts.hpp"
#include "edit/recipe.hpp"
#include "edit/transform_catalog.hpp"
#include "ferry/edits.h"
#include "ferry/spelling.hpp"
#include "read/pass.hpp"

namespace ferry::core {
namespace {

void adopt_operands(const Checkpoint& input, const Operands& operands) {
  std::set<const Checkpoint*> met;
  for (const ferry_operand& operand : operands.all()) {
    const auto& checkpoint = static_cast<const Checkpoint&>(*operand.checkpoint);
    if (!met.insert(&checkpoint).second) continue;
    // A small file of views could otherwise ask for endless work, and leave no trace of it in the output's size.
    within([&] { return "in " + quote(view(operand.name)); }, [&] { require_proportionate(checkpoint); });
    input.arena().depend_on(checkpoint.shared_arena());
  }
}

}  // namespace

const Extension& transform_named(const std::string& name, const Registry& registry) {
  if (const Extension* found = registry.find(ExtensionKind::transform, name)) return *found;
  std::vector<std::string> names;
  for (const Extension* transform : registry.of_kind(ExtensionKind::transform)) names.push_back(transform->name);
  throw Error(Errc::unsupported, concat("the transform plugin ", quote(name), " is not installed"),
              choice_hint(name, names) + "; load a plugin of your own with --plugin");
}

std::unique_ptr<Checkpoint> run_transform(const Extension& transform, const Checkpoint& input, const Operands& operands,
                                          std::string_view dtype, Session& session, bool only_dequantises) {
  session.involve(transform);
  adopt_operands(input, operands);
  auto made = input.without_tensors();
  TransformCatalog catalog{session, *made, input};
  const ferry_transform_call call{sizeof(ferry_transform_call),
                                  session.context().host(),
                                  &session,
                                  &input,
                                  &catalog,
                                  to_c(dtype),
                                  operands.all().data(),
                                  operands.all().size(),
                                  only_dequantises ? 1U : 0U};
  const auto bound = transform.bind<ferry_transform>();
  int applied = 0;
  check(bound.apply(bound.self, &call, &applied));
  if (applied == 0) return nullptr;

  catalog.derive_the_rest(!operands.all().empty());
  catalog.conclude();
  record_derivations(input, *made, catalog.derivations(), transform.name).applied.insert(&transform);
  made->recipe += recipe_of_transform(input, operands.all(), catalog.named_files());
  return made;
}

void apply_transforms(std::unique_ptr<Checkpoint>& checkpoint, std::string_view dtype, Session& session,
                      std::span<const Step> steps) {
  const std::shared_ptr<const Ledger> earlier = checkpoint->ledger;
  for (const Extension* transform : session.context().registry.of_kind(ExtensionKind::transform)) {
    if (transform->has(FERRY_EXTENSION_ON_REQUEST)) continue;
    const auto step = std::find_if(steps.begin(), steps.end(), [&](const Step& one) {
      return one.transform == transform->name && one.operands.empty();
    });
    const bool is_named = step != steps.end();
    const bool was_asked_before = earlier && earlier->is_edited && dtype.empty();
    const bool has_applied = earlier && earlier->applied.contains(transform);
    if (!is_named && (was_asked_before || (has_applied && !transform->has(FERRY_EXTENSION_EACH_CAST)))) continue;

    const Session::StepOptions options{session, *transform, is_named ? step->settings : Settings{}};
    if (auto made = run_transform(*transform, *checkpoint, {}, dtype, session)) {
      checkpoint = std::move(made);
    } else if (is_named) {
      session.warn(concat("the transform ", quote(transform->name), " changed nothing"));
    }
  }
}

void dequantise(std::unique_ptr<Checkpoint>& checkpoint, Session& session) {
  for (const Extension* transform : session.context().registry.of_kind(ExtensionKind::transform)) {
    const bool has_applied = checkpoint->ledger && checkpoint->ledger->applied.contains(transform);
    if (transform->has(FERRY_EXTENSION_ON_REQUEST) || (has_applied && !transform->has(FERRY_EXTENSION_EACH_CAST)))
      continue;
    if (auto made = run_transform(*transform, *checkpoint, {}, dtype::f32.name, session, true))
      checkpoint = std::move(made);
  }
}

void apply_step(std::unique_ptr<Checkpoint>& checkpoint, const Step& step, std::string_view dtype,
                const std::string& stated_layout, Session& session) {
  const Extension& transform = transform_named(step.transform, session.context().registry);
  if (!transform.has(FERRY_EXTENSION_ON_REQUEST) && step.operands.empty()) return;
  const auto prepare = [&](std::unique_ptr<Checkpoint>& one) {
    if (transform.has(FERRY_EXTENSION_WANTS_FLOATS)) dequantise(one, session);
  };
  const Operands operands{*checkpoint, transform, step.operands, prepare};
  if (operands.all().empty() && !step.operands.empty()) return;
  // With a cast, the input has been dequantised already.
  if (dtype.empty()) prepare(checkpoint);

  const auto run = [&](const Operands& given) {
    const Session::StepOptions options{session, transform, step.settings};
    if (auto made = run_transform(transform, *checkpoint, given, dtype, session)) {
      checkpoint = std::move(made);
    } else if (step.operands.empty()) {
      session.warn(concat("the transform ", quote(transform.name), " changed nothing"));
    }
  };
  if (step.transform != FERRY_ADAPTER_TRANSFORM) return run(operands);
  in_layout_of_adapters(checkpoint, operands, stated_layout, session, run);
}

}  // namespace ferry::core
