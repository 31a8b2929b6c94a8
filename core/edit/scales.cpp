#include "edit/scales.hpp"

#include "kernels/cast.hpp"

namespace ferry::core {
namespace {

using Words = std::initializer_list<std::string_view>;

// "w.weight_scale" belongs to "w.weight" or "w.weight_packed", and "w_scales" to "w_blocks".
const Words scale_endings{"_scale",      "_scale_inv",    "_scale_2", "_scales",
                          "_zero_point", "_global_scale", "_g_idx",   "_shape"};
const Words weight_endings{"", "_packed", "_blocks"};

// "w.scales" belongs to "w.qweight".
constexpr std::string_view scale_leaves =
    "scale scales scale_weight scale_input input_scale input_scale_ub input_global_scale input_zero_point output_scale "
    "activation_scale qscale_weight qscale_act comfy_quant qzeros zeros zero zero_point biases g_idx SCB codebooks "
    "q_scale q_scale_max q_invperm q_groups suh svh";
const Words weight_leaves{"weight", "qweight", "weight_packed", "blocks", "W_q", "q_weight", "codes", "trellis"};

// bitsandbytes hangs these under the weight, whose packed bytes it may label with a float type.
constexpr std::string_view state_leaves = "absmax quant_map nested_absmax nested_quant_map";
constexpr std::string_view state_infix = ".quant_state.";

std::size_t find_quantised(const Checkpoint& checkpoint, std::string_view stem, Words endings) {
  for (const std::string_view ending : endings) {
    const std::size_t index = checkpoint.find(concat(stem, ending));
    if (index != FERRY_NO_TENSOR && !is_castable(checkpoint.tensor(index).dtype)) return index;
  }
  return FERRY_NO_TENSOR;
}

std::size_t weight_of(const Checkpoint& checkpoint, std::string_view name) {
  const std::string_view leaf = leaf_of(name);
  if (leaf == "weight" || leaf == "bias") return FERRY_NO_TENSOR;
  for (const std::string_view ending : scale_endings) {
    if (!name.ends_with(ending)) continue;
    const std::size_t weight = find_quantised(checkpoint, name.substr(0, name.size() - ending.size()), weight_endings);
    if (weight != FERRY_NO_TENSOR) return weight;
  }
  if (is_one_of(leaf, scale_leaves)) return find_quantised(checkpoint, module_of(name), weight_leaves);
  const std::size_t end = is_one_of(leaf, state_leaves) ? name.rfind('.') : name.rfind(state_infix);
  return end == std::string_view::npos ? FERRY_NO_TENSOR : checkpoint.find(name.substr(0, end));
}

}  // namespace

std::vector<std::size_t> find_scaled_weights(const Checkpoint& checkpoint) {
  std::vector<std::size_t> weights;
  weights.reserve(checkpoint.tensors().size());
  for (const Tensor& tensor : checkpoint.tensors()) weights.push_back(weight_of(checkpoint, tensor.name));
  return weights;
}

// A bare "scale" is what many models call the weight of a norm.
bool is_scale_name(std::string_view name) {
  return name.ends_with("_scale") || name.ends_with("_scale_inv") || name.ends_with("_scale_2") ||
         name.ends_with("scales") || name.ends_with("scale_weight") || name.ends_with("scale_input");
}

std::string scale_name_after(std::string_view scale, std::string_view old_weight, std::string_view new_weight) {
  if (scale.starts_with(old_weight)) return concat(new_weight, scale.substr(old_weight.size()));
  return concat(module_of(new_weight), leaf_of(scale));
}

}  // namespace ferry::core
