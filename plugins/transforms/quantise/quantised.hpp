// A tensor, seen as ggml's blocks.
#pragma once

#include <mutex>

#include "ggml/encoders.hpp"
#include "importance.hpp"
#include "weights.hpp"

namespace ferry::quantise {

class Quantised final : public Tiled {
 public:
  /// `shape` has two axes or more. `importance` has a row for each matrix in it.
  Quantised(const Weights& weights, ShapeView shape, const ggml::Encoder& encoder, std::optional<Importance> importance,
            bool measures_error);

  TileSizes sizes() const override;
  std::vector<Source> inputs() const override;
  void compute(const Tile& tile, std::span<std::byte> out, std::span<std::byte> scratch) const override;

  /// The RMS of the errors over that of the weights. Where another rank or an earlier run wrote some of the tiles, a
  /// sample stands for those.
  double error() const;

 private:
  struct Buffers;

  std::uint64_t packed_bytes(std::uint64_t count) const;
  void weigh(std::uint64_t first, std::span<const float> weights, Buffers& buffers) const;
  bool encode(std::span<const float> weights, const Buffers& buffers, std::uint8_t* blocks) const;
  ggml::SquareSums measure_error(std::span<const float> weights, const std::uint8_t* blocks, Buffers& buffers) const;
  void record(std::uint64_t first_tile, std::span<const ggml::SquareSums> sums) const;
  bool is_measured(std::uint64_t tile) const;

  Weights weights_;
  const ggml::Encoder& encoder_;
  std::optional<Importance> importance_;
  std::uint64_t weight_count_;
  std::uint64_t row_weights_;
  std::uint64_t matrix_weights_;
  std::uint64_t tile_weights_;
  bool measures_error_;

  mutable std::mutex mutex_;
  mutable std::vector<bool> measured_tiles_;  // A tile that two reads share may be computed twice.
  mutable ggml::SquareSums sums_;
};

}  // namespace ferry::quantise
