// Knowing by their names the tensors that a quantised weight cannot do without.
#pragma once

#include "model/checkpoint.hpp"
#include "models/quantised.hpp"

namespace ferry::core {

/// For each scale, zero point or the like, the index of its quantised weight. For any other tensor, FERRY_NO_TENSOR.
std::vector<std::size_t> find_scaled_weights(const Checkpoint& checkpoint);

}  // namespace ferry::core
