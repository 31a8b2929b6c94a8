#include "steps.hpp"

#include <cmath>

#include "adapter_floats.hpp"
#include "lora/fit.hpp"

namespace ferry::lora {
namespace {

float finite_factor(double factor, std::string_view name) {
  if (std::isfinite(float(factor))) return float(factor);
  throw Error(Errc::invalid_argument, concat("the scale for ", quote(name), " times the strength is not finite"));
}

/// Makes one adapter's steps for one tensor.
class StepMaker {
 public:
  StepMaker(const Update& update, std::string_view name, ShapeView shape, Catalog& catalog, std::vector<Step>& steps)
      : update_(update), name_(name), shape_(shape), catalog_(catalog), steps_(steps) {}

  void add_for_weight() {
    require_fit_to_weight(update_, name_, shape_);
    if (update_.has(Role::a)) add_product();
    if (update_.has(Role::magnitude))
      steps_.emplace_back(Rescaling{floats(Role::magnitude), update_.has_column_magnitudes()});
    add_addend(Role::diff, 1);
  }

  void add_for_bias() {
    require_fit_to_bias(update_, name_, shape_);
    add_addend(Role::b_bias, update_.module.scale);
    add_addend(Role::diff_b, 1);
  }

 private:
  Floats floats(Role role, Use use = Use::once) const {
    return adapter_floats(update_.operand->checkpoint, *update_.module[role], use, catalog_);
  }

  float with_strength(double scale) const { return finite_factor(scale * update_.operand->strength, name_); }

  Factor factor(Role role, Use use) const {
    const Module& module = update_.module;
    if (role == Role::b && module.experts > 1)
      return {floats_by_expert(update_.operand->checkpoint, *module[role], module.experts, use, catalog_), false};
    return {floats(role, use), (role == Role::a) != module.is_mlx};
  }

  void add_product() {
    // Every tile needs all of the factor that runs along the columns, and only its own rows of the other.
    steps_.emplace_back(Product{factor(update_.is_transposed ? Role::a : Role::b, Use::once),
                                factor(update_.is_transposed ? Role::b : Role::a, Use::repeatedly), update_.module.rank,
                                with_strength(update_.module.scale), update_.module.experts});
  }

  void add_addend(Role role, double scale) {
    if (update_.has(role)) steps_.emplace_back(Addend{floats(role), with_strength(scale)});
  }

  const Update& update_;
  std::string_view name_;
  ShapeView shape_;
  Catalog& catalog_;
  std::vector<Step>& steps_;
};

/// Counters, and a classifier for other labels than the base's, can only be taken as they are.
bool has_difference(const Saved& saved, const TensorInfo& old) {
  const TensorInfo tensor = saved.tensor.info();
  return is_castable(tensor.dtype) && is_castable(old.dtype) &&
         (!saved.update->module.is_task_head || element_count(tensor.shape) == element_count(old.shape));
}

}  // namespace

Steps steps_for(const Change& change, const std::optional<Held>& old, std::string_view name, Catalog& catalog) {
  Steps steps;
  const Saved* replacement = change.replacement();
  for (const Saved& saved : change.saved) {
    if (saved.strength() == 1 || !old || !has_difference(saved, old->info()) ||
        !has_difference(*replacement, old->info()))
      continue;
    // The replacement has all of its own difference already.
    const double factor = saved.strength() - (&saved == replacement ? 1 : 0);
    steps.differences.push_back({adapter_floats(saved.tensor.checkpoint, saved.tensor.index, Use::once, catalog),
                                 Floats{old->checkpoint, old->index}, finite_factor(factor, name)});
  }
  const ShapeView shape = (replacement != nullptr ? replacement->tensor : *old).info().shape;
  const auto has_pair_for = [&](bool is_parameter) {
    return std::any_of(change.contributions.begin(), change.contributions.end(), [&](const Contribution& one) {
      return one.update->has(Role::a) && one.update->module.parameter.empty() != is_parameter;
    });
  };
  steps.is_stacked = shape.size() == 3 && has_pair_for(true);
  if (steps.is_stacked && has_pair_for(false)) {
    throw Error(Errc::invalid_argument,
                concat("one adapter takes ", quote(name), " for stacked experts, and another for a convolution"),
                "check that both were made for this base");
  }
  for (const Contribution& one : change.contributions) {
    StepMaker maker{*one.update, name, shape, catalog, steps.updates};
    within([&] { return "adapter " + quote(one.update->operand->name); },
           [&] { one.is_to_bias ? maker.add_for_bias() : maker.add_for_weight(); });
  }
  return steps;
}

void require_unscaled_biases(const std::vector<Update>& updates) {
  std::map<std::size_t, const Update*> biased;
  for (const Update& update : updates) {
    if (!update.has(Role::a)) continue;
    if (update.has(Role::b_bias)) biased.try_emplace(*update.target->weight, &update);
    const auto earlier = biased.find(*update.target->weight);
    if (earlier == biased.end() || !update.has(Role::magnitude)) continue;
    throw Error(Errc::unsupported,
                concat("the DoRA of adapter ", quote(update.operand->name), " would scale ",
                       quote(earlier->second->tensor(Role::b_bias).name), ", which cannot be folded"),
                "use these adapters together in PEFT");
  }
}

}  // namespace ferry::lora
