// A tensor's dense bytes for a computation, which reads them a block at a time.
#pragma once

#include "io/arena.hpp"
#include "model/tensor.hpp"

namespace ferry::core {

/// A block of a transposed tensor has a few bytes of each stored row, so every block would read most of the tensor.
/// Such a tensor is gathered in bands of many blocks, which wait in the tile cache. The arena owns the source.
const Source& source_for_computing(Arena& arena, const Tensor& tensor);

}  // namespace ferry::core
