// Turning ggml's quantised blocks into F32.
#pragma once

#include "ferry/dtype.hpp"

namespace ferry::ggml {

struct BlockType {
  Dtype dtype;
  /// Neither side needs any alignment.
  void (*expand)(const Dtype& type, const std::uint8_t* blocks, std::size_t count, std::byte* floats);
};

std::span<const BlockType> block_types();
/// Null if the type cannot be expanded.
const BlockType* find_block_type(const Dtype& type);

}  // namespace ferry::ggml
