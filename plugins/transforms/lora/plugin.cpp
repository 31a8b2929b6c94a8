// Folds LoRA adapters into a base. A folded tensor is computed as F32, which the core then rounds once.
#include "adapter_floats.hpp"
#include "ferry/transform.hpp"
#include "model_files.hpp"
#include "rounding.hpp"
#include "ties.hpp"

namespace ferry::lora {
namespace {

/// Describes the folded checkpoint's tensors.
class Assembler {
 public:
  Assembler(const Base& base, std::string_view final_dtype, Catalog& catalog)
      : base_(base), final_dtype_(standard_dtype(final_dtype)), catalog_(catalog) {}

  /// `change` may be null.
  void add(std::size_t place, std::string_view name, const Change* change) {
    const Held old = held_at(place, base_);
    if (change == nullptr) return catalog_.copy_tensor(old.checkpoint, old.index, name);
    const Held start = change->saved.value_or(old);
    const TensorInfo before = old.info();
    const TensorInfo tensor = start.info();
    if (change->saved) ++replaced_;
    const bool is_computed = !change->contributions.empty() && tensor.byte_size > 0;
    if (tensor.dtype != before.dtype) require_foldable(tensor);
    View values{catalog_, start.checkpoint, start.index};
    if (is_computed) values = View{catalog_, dtype::f32, values.shape(), folded_values(*change, start, before.dtype)};
    if (values.dtype() != before.dtype) values = values.rounded_to(before.dtype);
    catalog_.derive(values.add_as(name, before.location), old.index, FERRY_ACTION_FOLDED);
    if (is_computed) ++folded_;
  }

  void report(std::size_t adapters) const {
    catalog_.note(concat("folded ", count_of(adapters, "adapter"), " into ", count_of(folded_, "tensor"),
                         replaced_ == 0 ? "" : concat(", and replaced ", replaced_)));
    if (narrows_f64_) catalog_.warn("F64 weights are folded in F32, and keep only its precision");
    sample_.report(catalog_);
  }

 private:
  /// Tied tensors have one Change, and stay tied by sharing its source.
  Source folded_values(const Change& change, const Held& start, const Dtype& base_dtype) {
    Source& values = computed_[&change];
    if (values) return values;
    std::vector<Step> steps;
    for (const Contribution& one : change.contributions) steps.insert(steps.end(), one.steps.begin(), one.steps.end());
    const Floats before{start.checkpoint, start.index};
    auto fold = std::make_unique<Fold>(before, start.info().shape, std::move(steps), catalog_.budget());
    const bool is_quick_to_sample = fold->sizes().pass_count == 0;
    values = compute_tiles(catalog_, dtype::f32, before.count(), std::move(fold));

    const Dtype rounded = final_dtype_.value_or(base_dtype);
    if (is_quick_to_sample) sample_.offer(before, Floats{values}, rounded);
    narrows_f64_ |= start.info().dtype == dtype::f64 && rounded == dtype::f64;
    return values;
  }

  const Base& base_;
  std::optional<Dtype> final_dtype_;
  Catalog& catalog_;
  std::map<const Change*, Source> computed_;
  RoundingSample sample_;
  std::size_t folded_ = 0;
  std::size_t replaced_ = 0;
  bool narrows_f64_ = false;
};

class Folding final : public Transform {
 public:
  bool apply(const TransformInput& input, Catalog& catalog) const override {
    const CheckpointView& checkpoint = input.checkpoint;
    if (checkpoint.size() == 0) throw Error(Errc::invalid_argument, "the base has no tensors to fold an adapter into");
    const Base base{checkpoint, catalog};
    const std::vector<Update> updates = match(input.operands, base, catalog);
    if (updates.empty()) return false;
    Changes changes = gather_changes(updates, base, catalog);
    const bool is_head_untied = settle_ties(changes, base, catalog);
    update_model_files(changes, is_head_untied, base, catalog);

    Assembler assembler{base, input.dtype, catalog};
    for (std::size_t index = 0; index < checkpoint.size(); ++index)
      assembler.add(index, checkpoint.tensor(index).name, change_at(changes, index));
    if (is_head_untied && base.head()->is_implied)
      assembler.add(checkpoint.size(), base.weight_name(*base.head()), change_at(changes, checkpoint.size()));
    assembler.report(input.operands.size());
    return true;
  }

  const char* operand_files() const override { return peft_weight_files; }
};

}  // namespace
}  // namespace ferry::lora

FERRY_PLUGIN(plugin) {
  plugin.add_transform({.name = "lora",
                        .summary = "Folds LoRA adapters into the weights",
                        .priority = 100,
                        .options = {ferry::lora::unmatched_option, ferry::lora::tied_option},
                        .flags = FERRY_EXTENSION_ON_REQUEST},
                       std::make_shared<ferry::lora::Folding>());
}
