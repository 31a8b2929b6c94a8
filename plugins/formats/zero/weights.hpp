// From a step's files to the model's state dict.
#pragma once

#include "step.hpp"

namespace ferry::zero {

void add_weights(const Step& step, Catalog& catalog);

}  // namespace ferry::zero
