// Which elements of a DTensor a place in its mesh holds.
#pragma once

#include "ferry/dtype.hpp"

namespace ferry::dtensor {

/// What one axis of the mesh does.
struct Placement {
  std::uint64_t rank_count;
  std::optional<std::size_t> axis;  ///< Of the tensor, which it divides. Empty for Replicate.
  std::uint64_t split_factor = 1;   ///< A strided shard takes its part from each of so many blocks.

  friend bool operator==(const Placement&, const Placement&) = default;
};

struct Span {
  std::uint64_t start;
  std::uint64_t size;
};

/// The stretches of one axis of the whole, which lie one after another in the local tensor.
using Spans = std::vector<Span>;

/// Two ways to read a strided shard, which differ only in some uneven cases, and then in the local sizes too.
enum class Striding {
  as_listed,  ///< distribute_tensor divides by each axis of the mesh in turn.
  as_order,   ///< FSDP divides what later axes of the mesh have divided already.
};

/// For each axis of the tensor. The work grows with the product of the split factors.
std::vector<Spans> spans_at(ShapeView coordinate, ShapeView whole, std::span<const Placement> placements,
                            Striding striding);

Shape local_shape(const std::vector<Spans>& spans);

}  // namespace ferry::dtensor
