// A tensor of ggml's blocks, seen as F32 bytes.
#pragma once

#include "ferry/tiled.hpp"
#include "ggml/blocks.hpp"

namespace ferry::dequantise {

class Expanded final : public Tiled {
 public:
  Expanded(Source blocks, const ggml::BlockType& type) : blocks_(blocks), type_(type) {}

  TileSizes sizes() const override {
    return {.tile_elements = type_.dtype.block_elements, .scratch_bytes = type_.dtype.block_bytes};
  }
  std::vector<Source> inputs() const override { return {blocks_}; }

  void compute(const Tile& tile, std::span<std::byte> out, std::span<std::byte> scratch) const override {
    const Dtype& type = type_.dtype;
    blocks_.read(tile.first / type.block_elements * type.block_bytes, scratch.data(), scratch.size());
    type_.expand(type, as_span<std::uint8_t>(scratch).data(), tile.count / type.block_elements, out.data());
  }

 private:
  Source blocks_;
  const ggml::BlockType& type_;
};

}  // namespace ferry::dequantise
