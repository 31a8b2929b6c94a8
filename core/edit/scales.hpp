// Knowing by their names the tensors that a quantised weight cannot do without.
#pragma once

#include "model/checkpoint.hpp"

namespace ferry::core {

/// For each scale, zero point or the like, the index of its quantised weight. For any other tensor, FERRY_NO_TENSOR.
std::vector<std::size_t> find_scaled_weights(const Checkpoint& checkpoint);

/// Whether it sounds like a scale, of a weight or of anything else.
bool is_scale_name(std::string_view name);

/// What the scale is called if its weight is renamed.
std::string scale_name_after(std::string_view scale, std::string_view old_weight, std::string_view new_weight);

/// A name up to and with its last dot, and the rest of it.
inline std::string_view module_of(std::string_view name) { return name.substr(0, name.rfind('.') + 1); }
inline std::string_view leaf_of(std::string_view name) { return name.substr(name.rfind('.') + 1); }

}  // namespace ferry::core
