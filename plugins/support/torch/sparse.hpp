// Sparse tensors, made dense as they are read.
#pragma once

#include "torch/stored_tensor.hpp"

namespace ferry::torch {

/// `layout` is "torch.sparse_coo" or one of its kin. `parts` are the index tensors, and then the values.
/// The first read loads those, so memory grows with the stored elements and not with the shape.
StoredTensor densified(std::string_view layout, std::vector<StoredTensor> parts, const Shape& shape, Catalog& catalog);

}  // namespace ferry::torch
