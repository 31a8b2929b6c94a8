// A tensor: what it is, and where its bytes are.
#pragma once

#include "ferry/dtype.hpp"
#include "io/source.hpp"

namespace ferry::core {

struct Box {
  Shape origin;
  Shape extent;
};

/// Empty vectors mean the whole tensor and row-major order, so a plain tensor allocates nothing for them.
struct Chunk {
  const Source* source = nullptr;
  std::uint64_t byte_offset = 0;
  std::uint32_t flags = 0;
  Box box = {};        ///< In elements.
  Shape strides = {};  ///< In blocks.
};

struct Tensor {
  std::string name;
  Dtype dtype;
  Dtype stored_dtype;  ///< Differs from `dtype` while a cast is pending.
  Shape shape;
  std::string_view location = {};
  bool has_data = true;
  std::vector<Chunk> chunks = {};
  std::size_t tied_to = FERRY_NO_TENSOR;
  /// Tensors with the same number, if not 0, were tied once. They are again if their bytes are still equal.
  std::size_t former_tie = 0;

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
  /// Fails unless the chunks cover each element exactly once.
  void require_covered() const;
  /// Replaces the data with zeros.
  void blank(Arena& arena);
};

}  // namespace ferry::core
