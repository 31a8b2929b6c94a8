// One model's tensors, wherever they lie.
#pragma once

#include "ferry/checkpoint_view.hpp"

namespace ferry::index {

struct HeldTensor {
  CheckpointView holder;
  std::size_t index;

  TensorInfo info() const { return holder.tensor(index); }
};

using Tensors = std::vector<HeldTensor>;

bool has_same_bytes(const Source& one, const Source& other);
/// In dtype, shape and bytes.
bool is_same(const HeldTensor& one, const HeldTensor& other);

}  // namespace ferry::index
