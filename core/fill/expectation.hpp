// Telling sources what is about to be read.
#pragma once

#include "model/tensor.hpp"

namespace ferry::core {

/// Expects all of a tensor's stored bytes, in the order in which reading it from front to back needs them.
void expect(const Tensor& tensor);

}  // namespace ferry::core
