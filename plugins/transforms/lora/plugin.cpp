// Folds LoRA adapters into a base. A folded tensor is computed as F32, which the core then rounds once.
#include "adapter_floats.hpp"
#include "ferry/transform.hpp"
#include "model_files.hpp"
#include "models/names.hpp"
#include "rounding.hpp"
#include "steps.hpp"
#include "ties.hpp"
#include "unmerged_state.hpp"

namespace ferry::lora {
namespace {

void require_plain_float(const TensorInfo& tensor) {
  if (is_castable(tensor.dtype)) return;
  throw Error(Errc::unsupported,
              concat("the base's tensor ", quote(tensor.name), " is ", printable(tensor.dtype.name),
                     ", and nothing can be folded into quantised weights"),
              "fold into the unquantised model");
}

/// The dtype of the base's largest tensor of floats, which a new head gets too.
std::optional<Dtype> usual_dtype(const CheckpointView& base) {
  std::optional<TensorInfo> largest;
  for (std::size_t index = 0; index < base.size(); ++index) {
    const TensorInfo tensor = base.tensor(index);
    if (is_castable(tensor.dtype) && (!largest || tensor.byte_size > largest->byte_size)) largest = tensor;
  }
  return largest ? std::optional{largest->dtype} : std::nullopt;
}

/// Describes the folded checkpoint's tensors.
class Assembler {
 public:
  Assembler(const Base& base, std::string_view final_dtype, Catalog& catalog)
      : base_(base), final_dtype_(standard_dtype(final_dtype)), catalog_(catalog) {}

  /// `change` may be null.
  void add(std::size_t place, std::string_view name, const Change* change) {
    const std::optional<Held> old = held_at(place, base_);
    if (change == nullptr) return catalog_.copy_tensor(old->checkpoint, old->index, name);
    const Saved* replacement = change->replacement();
    const Held start = replacement != nullptr ? replacement->tensor : *old;
    const TensorInfo tensor = start.info();
    Dtype type = old ? old->info().dtype : tensor.dtype;
    if (!old && is_castable(type)) type = usual_dtype(base_.checkpoint()).value_or(type);
    if (tensor.dtype != type || !change->contributions.empty()) {
      if (old) require_plain_float(old->info());
      require_foldable(tensor);
    }

    View values{catalog_, start.checkpoint, start.index};
    if (const Source computed = folded_values(*change, old, start, name, type)) {
      values = View{catalog_, dtype::f32, values.shape(), computed};
      ++folded_;
    }
    if (replacement != nullptr) ++(old ? replaced_ : added_);
    if (values.dtype() != type) values = values.rounded_to(type);
    const std::size_t added = values.add_as(name, old ? old->info().location : tensor.location);
    if (old) catalog_.derive(added, old->index, FERRY_ACTION_FOLDED);
  }

  /// Cuts or extends a bias of the logits, as transformers does when it resizes the vocabulary.
  void add_logits_bias(std::size_t place, std::string_view name, std::uint64_t tokens) {
    const std::size_t index = *base_.places()[place].source;
    const View bias{catalog_, base_.checkpoint(), index};
    const View resized = tokens < bias.shape()[1] ? bias.slice(1, 0, tokens) : bias.padded(1, tokens);
    catalog_.derive(resized.add_as(name), index, FERRY_ACTION_REARRANGED);
  }

  void report(std::size_t adapters) const {
    catalog_.note(concat("folded ", count_of(adapters, "adapter"), " into ", count_of(folded_, "tensor"),
                         replaced_ == 0 ? "" : concat(", and replaced ", replaced_),
                         added_ == 0 ? "" : concat(", and added ", added_)));
    if (narrows_f64_) catalog_.warn("F64 weights are folded in F32, and keep only its precision");
    sample_.report(catalog_);
  }

 private:
  /// Null if the start is the result. Tied tensors have one Change, and stay tied by sharing its source.
  Source folded_values(const Change& change, const std::optional<Held>& old, const Held& start, std::string_view name,
                       const Dtype& base_dtype) {
    Source& values = computed_[&change];
    if (values) return values;
    Steps steps = steps_for(change, old, name, catalog_);
    if (steps.empty() || start.info().byte_size == 0) return {};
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
  std::size_t added_ = 0;
  bool narrows_f64_ = false;
};

class Folding final : public Transform {
 public:
  bool apply(const TransformInput& input, Catalog& catalog) const override {
    const CheckpointView& checkpoint = input.checkpoint;
    if (checkpoint.size() == 0) throw Error(Errc::invalid_argument, "the base has no tensors to fold an adapter into");
    const Match matched = match(input, Purpose::fold, catalog);
    if (matched.updates.empty()) return false;
    const Base& base = *matched.base;
    require_own_adapter_folded(matched.updates, base, catalog);
    require_unscaled_biases(matched.updates);
    Changes changes = gather_changes(matched.updates, base, catalog);
    const std::vector<models::Tie> broken_ties = settle_ties(changes, base, catalog);
    const Names names = update_model_files(matched.updates, changes, broken_ties, base, catalog);

    const std::optional<Resizing> vocabulary = resized_vocabulary(changes, base);
    Assembler assembler{base, input.dtype, catalog};
    for (std::size_t place = 0; place < names.size(); ++place) {
      if (!names[place]) continue;
      const Change* change = change_at(changes, place);
      if (vocabulary && change == nullptr && models::is_logits_bias(*names[place]) &&
          base.tensor_at(place).shape.size() == 2) {
        assembler.add_logits_bias(place, *names[place], vocabulary->to);
      } else {
        assembler.add(place, *names[place], change);
      }
    }
    assembler.report(input.operands.size());
    return true;
  }

  const char* operand_files() const override { return weight_file_names(); }
};

}  // namespace
}  // namespace ferry::lora

FERRY_PLUGIN(plugin) {
  plugin.add_transform({.name = "lora",
                        .summary = "Folds LoRA adapters into the weights",
                        .priority = 100,
                        .options = {ferry::lora::unmatched_option, ferry::lora::tied_option, ferry::lora::alpha_option},
                        .flags = FERRY_EXTENSION_ON_REQUEST | FERRY_EXTENSION_WANTS_FLOATS},
                       std::make_shared<ferry::lora::Folding>());
}
