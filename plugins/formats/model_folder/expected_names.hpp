// Comparing the names that are written with those of the model that the companions come from.
#pragma once

#include "names.hpp"
#include "tensors.hpp"

namespace ferry::index {

/// `original` is a companion of `checkpoint`: an index or a safetensors file. One that cannot be read is not judged.
void compare_names(const Tensors& tensors, const CheckpointView& checkpoint, const WeightName& original,
                   const Session& session);

}  // namespace ferry::index
