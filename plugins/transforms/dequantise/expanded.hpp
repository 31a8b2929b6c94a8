// A tensor of ggml's blocks, seen as F32 bytes.
#pragma once

#include "blocks.hpp"
#include "floats.hpp"

namespace ferry::dequantise {

class Expanded final : public GroupedFloats {
 public:
  Expanded(Source blocks, const BlockType& type)
      : GroupedFloats(type.dtype.block_elements), blocks_(blocks), type_(type) {}

 private:
  void expand(std::uint64_t first, std::size_t count, std::byte* floats) const override {
    const std::size_t size = type_.dtype.block_bytes;
    const auto stored = std::make_unique_for_overwrite<std::uint8_t[]>(count * size);
    blocks_.read(first * size, stored.get(), count * size);
    type_.expand(stored.get(), count, floats);
  }

  Source blocks_;
  const BlockType& type_;
};

}  // namespace ferry::dequantise
