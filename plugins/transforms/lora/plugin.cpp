// Folds LoRA adapters into a base. A folded tensor is computed as F32, which the core then rounds once.
#include "ferry/plugin.hpp"

#include "folded.hpp"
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
    const Dtype rounded = final_dtype_ && is_plain_float(*final_dtype_) ? *final_dtype_ : before.dtype;
    // The core rounds a tensor to the dtype that its name had, and a new head had none.
    const bool is_new = place == base_.checkpoint().size();
    const bool needs_rounding = tensor.dtype != before.dtype && (is_new || !is_plain_float(tensor.dtype));
    if (change->saved) ++replaced_;
    if ((change->contributions.empty() && !needs_rounding) || tensor.byte_size == 0)
      return catalog_.copy_tensor(start.checkpoint, start.index, name);

    const Dtype type = is_new ? *standard_dtype(rounded.name) : dtype::f32;
    Source& bytes = computed_[change];
    if (!bytes) {
      const auto fold = fold_of(*change, start);
      bytes = catalog_.compute(byte_size(type, tensor.shape), fold->inputs(),
                               std::make_unique<Folded>(fold, type, catalog_));
      sample_.offer(fold, rounded);
    }
    catalog_.add_chunk(catalog_.add_tensor({name, type, tensor.shape, before.location}), {bytes});
    if (!change->contributions.empty()) ++folded_;
    narrows_f64_ |= tensor.dtype == dtype::f64 && rounded == dtype::f64;
  }

  void report(std::size_t adapters) const {
    catalog_.note(concat("folded ", count_of(adapters, "adapter"), " into ", count_of(folded_, "tensor"),
                         replaced_ == 0 ? "" : concat(", and replaced ", replaced_)));
    if (narrows_f64_) catalog_.warn("F64 weights are folded in F32, and keep only its precision");
    sample_.report(catalog_);
  }

 private:
  std::shared_ptr<const Fold> fold_of(const Change& change, const Held& start) const {
    std::vector<Step> steps;
    for (const Contribution& one : change.contributions) steps.insert(steps.end(), one.steps.begin(), one.steps.end());
    return std::make_shared<Fold>(Floats{start.checkpoint, start.index, catalog_}, start.info().shape, std::move(steps),
                                  workshop_);
  }

  const Base& base_;
  std::optional<Dtype> final_dtype_;
  Catalog& catalog_;
  std::shared_ptr<Workshop> workshop_ = std::make_shared<Workshop>();
  std::map<const Change*, Source> computed_;  ///< Tied tensors stay tied by sharing a source.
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
