#include "changes.hpp"

#include <cmath>

#include "adapter_floats.hpp"
#include "lora/fit.hpp"

namespace ferry::lora {
namespace {

void require_plain_float(const TensorInfo& tensor) {
  if (is_castable(tensor.dtype)) return;
  throw Error(Errc::unsupported,
              concat("the base's tensor ", quote(tensor.name), " is ", printable(tensor.dtype.name),
                     ", and nothing can be folded into quantised weights"),
              "dequantise them with --dtype bf16, or fold into the unquantised model");
}

/// Makes one adapter's steps for one tensor, whose shape is that of the saved one if there is one.
class StepMaker {
 public:
  StepMaker(const Update& update, std::string name, ShapeView shape, Catalog& catalog)
      : update_(update), name_(std::move(name)), shape_(shape), catalog_(catalog) {}

  std::vector<Step> for_weight() && {
    require_fit_to_weight(update_, name_, shape_);
    if (update_.has(Role::a)) add_product();
    if (update_.has(Role::magnitude)) steps_.emplace_back(Rescaling{floats(Role::magnitude), update_.is_transposed});
    add_addend(Role::diff, 1);
    return std::move(steps_);
  }

  std::vector<Step> for_bias() && {
    require_fit_to_bias(update_, name_, shape_);
    add_addend(Role::b_bias, update_.module.scale);
    add_addend(Role::diff_b, 1);
    return std::move(steps_);
  }

 private:
  Floats floats(Role role, Use use = Use::once) const {
    return adapter_floats(update_.operand->checkpoint, *update_.module[role], use, catalog_);
  }

  float with_strength(double scale) const {
    const auto factor = float(scale * update_.operand->strength);
    if (std::isfinite(factor)) return factor;
    throw Error(Errc::invalid_argument, concat("the scale for ", quote(name_), " times the strength is not finite"));
  }

  void add_product() {
    // Every tile needs all of the factor that runs along the columns, and only its own rows of the other.
    const Role of_rows = update_.is_transposed ? Role::a : Role::b;
    const Role of_columns = update_.is_transposed ? Role::b : Role::a;
    steps_.emplace_back(Product{{floats(of_rows), of_rows == Role::a},
                                {floats(of_columns, Use::repeatedly), of_columns == Role::a},
                                update_.module.rank,
                                with_strength(update_.module.scale)});
  }

  void add_addend(Role role, double scale) {
    if (!update_.has(role)) return;
    steps_.emplace_back(Addend{floats(role), with_strength(scale)});
  }

  const Update& update_;
  std::string name_;
  ShapeView shape_;
  Catalog& catalog_;
  std::vector<Step> steps_;
};

class Gatherer {
 public:
  Gatherer(const Base& base, Catalog& catalog) : base_(base), catalog_(catalog) {}

  void save(const Update& update, Role role) {
    if (!update.has(role)) return;
    const std::size_t place = role == Role::bias ? *update.target->bias : place_of(*update.target, base_);
    const TensorInfo old = held_at(place, base_).info();
    const Held saved{update.operand->checkpoint, *update.module[role]};
    const TensorInfo given = saved.info();
    require_fit_in_place_of(old, given);
    if (given.dtype != old.dtype) require_plain_float(old);

    Change& change = at(place);
    if (change.saved && !has_same_bytes(*change.saved, saved)) {
      catalog_.warn(concat("the adapters ", quote(change.saved_by->name), " and ", quote(update.operand->name),
                           " each replace ", quote(old.name), "; the later one's is kept"));
    }
    change.saved = saved;
    change.saved_by = update.operand;
    change.is_copy |= role == Role::weight && update.module.is_copy;
  }

  void contribute(const Update& update) {
    const Target& target = *update.target;
    if (update.has(Role::a) || update.has(Role::diff)) {
      const std::size_t place = place_of(target, base_);
      add(place, {&update, StepMaker{update, base_.weight_name(target), shape_at(place), catalog_}.for_weight()});
    }
    if (update.has(Role::b_bias) || update.has(Role::diff_b)) {
      const std::string name{base_.checkpoint().tensor(*target.bias).name};
      add(*target.bias, {&update, StepMaker{update, name, shape_at(*target.bias), catalog_}.for_bias()});
    }
  }

  Changes take() { return std::move(changes_); }

 private:
  Change& at(std::size_t place) {
    auto& change = changes_[place];
    if (!change) change = std::make_shared<Change>();
    return *change;
  }

  ShapeView shape_at(std::size_t place) {
    const Held old = held_at(place, base_);
    require_plain_float(old.info());
    return at(place).saved.value_or(old).info().shape;
  }

  void add(std::size_t place, Contribution contribution) { at(place).contributions.push_back(std::move(contribution)); }

  const Base& base_;
  Catalog& catalog_;
  Changes changes_;
};

}  // namespace

bool has_same_bytes(const Held& one, const Held& other) {
  return is_same_tensor(one.checkpoint, one.index, other.checkpoint, other.index);
}

const Change* change_at(const Changes& changes, std::size_t place) {
  const auto found = changes.find(place);
  return found == changes.end() ? nullptr : found->second.get();
}

std::size_t place_of(const Target& target, const Base& base) {
  return target.is_implied ? base.checkpoint().size() : *target.weight;
}

Held held_at(std::size_t place, const Base& base) {
  return {base.checkpoint(), place == base.checkpoint().size() ? *base.head()->weight : place};
}

Changes gather_changes(const std::vector<Update>& updates, const Base& base, Catalog& catalog) {
  Gatherer gatherer{base, catalog};
  const auto for_each_update = [&](const auto& work) {
    for (const Update& update : updates)
      within([&] { return "adapter " + quote(update.operand->name); }, [&] { work(update); });
  };
  for_each_update([&](const Update& update) {
    gatherer.save(update, Role::weight);
    gatherer.save(update, Role::bias);
  });
  for_each_update([&](const Update& update) { gatherer.contribute(update); });
  return gatherer.take();
}

}  // namespace ferry::lora
