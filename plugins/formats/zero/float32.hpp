#pragma once

#include "torch/stored_tensor.hpp"

namespace ferry::zero {

/// An F16, BF16 or F64 tensor as F32, worked out when it is read. Any other stays as it is.
torch::StoredTensor as_float32(torch::StoredTensor tensor, Catalog& catalog);

}  // namespace ferry::zero
