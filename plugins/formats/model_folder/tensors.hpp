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

/// In dtype, shape and bytes.
inline bool is_same(const HeldTensor& one, const HeldTensor& other) {
  return is_same_tensor(one.holder, one.index, other.holder, other.index);
}

}  // namespace ferry::index
