// A tensor's weights as F32, known to be finite.
#pragma once

#include "ferry/tiled.hpp"
#include "ggml/blocks.hpp"
#include "ggml/kernels.hpp"

namespace ferry::quantise {

/// Reading and widening are apart, so that one large read serves many runs that each stay in the nearest cache.
class Weights {
 public:
  /// The tensor is of floats, or of blocks that can be expanded.
  Weights(const CheckpointView& checkpoint, std::size_t index, Caster caster, const ggml::Kernels& kernels);

  const Source& source() const { return source_; }
  const ggml::Kernels& kernels() const { return kernels_; }
  std::uint64_t stored_bytes(std::uint64_t count) const { return count / type_.block_elements * type_.block_bytes; }

  void read(const Tile& tile, std::span<std::byte> stored) const;
  /// `stored` starts at weight number `first`. Returns the largest magnitude, and fails if one is not finite.
  float widen(const std::byte* stored, std::uint64_t first, std::span<float> weights) const;

 private:
  Source source_;
  Dtype type_;
  const ggml::BlockType* blocks_;
  Caster caster_;
  ggml::Kernels kernels_;
};

/// For a tensor that stays in floats: llama.cpp would run with a NaN in it, and give nonsense.
class Checked final : public Tiled {
 public:
  explicit Checked(const Weights& weights) : weights_(weights) {}

  TileSizes sizes() const override {
    return {.tile_elements = tile_weights, .scratch_bytes = weights_.stored_bytes(tile_weights)};
  }
  std::vector<Source> inputs() const override { return {weights_.source()}; }

  void compute(const Tile& tile, std::span<std::byte> out, std::span<std::byte> scratch) const override {
    weights_.read(tile, scratch);
    weights_.widen(scratch.data(), tile.first, as_span<float>(out));
  }

 private:
  static constexpr std::uint64_t tile_weights = 256;  // Whole blocks of any type.

  Weights weights_;
};

}  // namespace ferry::quantise
