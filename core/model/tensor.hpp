// A tensor: what it is, and where its bytes are.
#pragma once

#include "kernels/overflow.hpp"
#include "model/chunks.hpp"

namespace ferry::core {

struct Tensor {
  std::string name;
  Dtype dtype;
  Dtype stored_dtype;  ///< Differs from `dtype` while a cast is pending.
  Shape shape;
  std::string_view location = {};
  bool has_data = true;
  Overflow on_overflow = Overflow::error;  ///< In a pending cast.
  Chunks chunks = {};
  std::size_t tied_to = FERRY_NO_TENSOR;
  /// Tensors with the same number, if not 0, were tied once. They are again if their bytes are still equal.
  std::size_t former_tie = 0;
  bool is_dtype_final = false;      ///< A transform has said that no cast may change it.
  const Source* error = nullptr;    ///< One F64 for the report, if a transform measures what its rounding loses.
  std::string_view made_from = {};  ///< What the plugin that computes it says of that.

  std::uint64_t byte_size() const { return ferry::byte_size(dtype, shape); }
  bool is_cast() const { return dtype != stored_dtype; }
  /// Whether its bytes lie in one piece and in order.
  bool is_linear() const { return chunks.size() == 1 && chunks[0].box.extent.empty() && chunks[0].strides.empty(); }

  /// A shape or an origin with its last axis counted in blocks.
  Shape in_blocks(Shape elements) const;
  /// The chunk's box and strides, spelled out, in blocks.
  Box block_box(const Chunk& chunk) const;
  Shape block_strides(const Chunk& chunk) const;

  /// Checks the chunk against the shape and its source, and simplifies it. An empty one is dropped.
  void add_chunk(Chunk chunk);
  /// Once all chunks are added. Fails unless they cover each element exactly once.
  void conclude();
  /// Fails unless the box lies inside the shape.
  void require_inside(const Box& box) const;
  /// A box of it, as a tensor of the same name. An empty `box` means all of it.
  Tensor slice(const Box& box) const;
  /// Replaces the data with zeros.
  void blank(Arena& arena);
};

/// A box of a tensor as the C side gives it: empty if both arrays are null.
Box box_of(const Tensor& tensor, const std::uint64_t* origin, const std::uint64_t* extent);

}  // namespace ferry::core
