#include "quantised.hpp"

#include <cmath>

namespace ferry::quantise {

/// For one tile at a time.
struct Quantised::Buffers {
  std::vector<float> weights;
  std::vector<float> importance = {};
  std::vector<float> decoded = {};
  std::vector<float> of_columns = {};
  std::optional<std::uint64_t> matrix = {};  ///< The one whose importance is in `of_columns`.
};

Quantised::Quantised(const Weights& weights, ShapeView shape, const ggml::Encoder& encoder,
                     std::optional<Importance> importance, bool measures_error)
    : weights_(weights),
      encoder_(encoder),
      importance_(std::move(importance)),
      weight_count_(element_count(shape)),
      row_weights_(shape.back()),
      matrix_weights_(row_weights_ * shape[shape.size() - 2]),
      // A weight's importance may depend on its whole row.
      tile_weights_(importance_ ? row_weights_ * std::max<std::uint64_t>(ggml::batch_weights / row_weights_, 1)
                                : ggml::batch_weights),
      measures_error_(measures_error),
      measured_tiles_(measures_error ? (weight_count_ - 1) / tile_weights_ + 1 : 0) {}

TileSizes Quantised::sizes() const {
  return {.tile_elements = tile_weights_, .scratch_bytes = weights_.stored_bytes(tile_weights_)};
}

std::vector<Source> Quantised::inputs() const {
  if (importance_) return {weights_.source(), importance_->source};
  return {weights_.source()};
}

std::uint64_t Quantised::packed_bytes(std::uint64_t count) const {
  return count / encoder_.dtype.block_elements * encoder_.dtype.block_bytes;
}

void Quantised::compute(const Tile& tile, std::span<std::byte> out, std::span<std::byte> scratch) const {
  weights_.read(tile, scratch);
  // Vectors that straddle two cache lines are slower.
  constexpr std::size_t cache_line = 64;
  Buffers buffers{std::vector<float>(tile_weights_ + ggml::read_padding + cache_line / sizeof(float))};
  float* aligned =
      &buffers
           .weights[padding_to(reinterpret_cast<std::uintptr_t>(buffers.weights.data()), cache_line) / sizeof(float)];
  std::vector<ggml::SquareSums> sums;
  for (std::uint64_t at = 0; at < tile.count; at += tile_weights_) {
    const std::span weights{aligned, std::min(tile_weights_, tile.count - at)};
    const float largest = weights_.widen(&scratch[weights_.stored_bytes(at)], tile.first + at, weights);
    std::uint8_t* blocks = &as_span<std::uint8_t>(out)[packed_bytes(at)];
    if (importance_) weigh(tile.first + at, weights, buffers);
    if (largest >= ggml::unencodable_magnitude || !encode(weights, buffers, blocks)) {
      throw Error(
          Errc::invalid_argument,
          concat("the weights from its element ", tile.first + at, " on are too large for ", encoder_.dtype.name),
          "keep this tensor in floats, with --quantize NAME=BF16");
    }
    if (measures_error_) sums.push_back(measure_error(weights, blocks, buffers));
  }
  if (measures_error_) record(tile.first / tile_weights_, sums);
}

void Quantised::weigh(std::uint64_t first, std::span<const float> weights, Buffers& buffers) const {
  buffers.importance.resize(buffers.weights.size());
  buffers.of_columns.resize(row_weights_);
  for (std::uint64_t at = 0; at < weights.size(); at += row_weights_) {
    const std::uint64_t matrix = (first + at) / matrix_weights_;
    if (std::exchange(buffers.matrix, matrix) != matrix) importance_->read(matrix, buffers.of_columns);
    std::copy(buffers.of_columns.begin(), buffers.of_columns.end(), &buffers.importance[at]);
    encoder_.weigh(weights_.kernels(), weights.subspan(at, row_weights_), &buffers.importance[at]);
  }
}

bool Quantised::encode(std::span<const float> weights, const Buffers& buffers, std::uint8_t* blocks) const {
  for (std::size_t at = 0; at < weights.size(); at += ggml::batch_weights) {
    const ggml::Batch batch{weights_.kernels(), &weights[at], importance_ ? &buffers.importance[at] : nullptr,
                            std::min(ggml::batch_weights, weights.size() - at)};
    if (!encoder_.encode(batch, blocks + packed_bytes(at))) return false;
  }
  return true;
}

ggml::SquareSums Quantised::measure_error(std::span<const float> weights, const std::uint8_t* blocks,
                                          Buffers& buffers) const {
  const Dtype& type = encoder_.dtype;
  buffers.decoded.resize(weights.size());
  ggml::find_block_type(type)->expand(type, blocks, weights.size() / type.block_elements,
                                      std::as_writable_bytes(std::span{buffers.decoded}).data());
  return weights_.kernels().sum_squares(weights.data(), buffers.decoded.data(), weights.size());
}

void Quantised::record(std::uint64_t first_tile, std::span<const ggml::SquareSums> sums) const {
  const std::lock_guard lock{mutex_};
  for (std::size_t at = 0; at < sums.size(); ++at) {
    if (measured_tiles_[first_tile + at]) continue;
    measured_tiles_[first_tile + at] = true;
    sums_.of_errors += sums[at].of_errors;
    sums_.of_weights += sums[at].of_weights;
  }
}

bool Quantised::is_measured(std::uint64_t tile) const {
  const std::lock_guard lock{mutex_};
  return measured_tiles_[tile];
}

double Quantised::error() const {
  constexpr std::uint64_t sample_tiles = 64;
  const std::uint64_t tile_count = (weight_count_ - 1) / tile_weights_ + 1;
  std::vector<std::byte> out(packed_bytes(tile_weights_));
  std::vector<std::byte> scratch(weights_.stored_bytes(tile_weights_));
  for (std::uint64_t sample = 0; sample < sample_tiles; ++sample) {
    const std::uint64_t tile = sample * tile_count / sample_tiles;
    const std::uint64_t first = tile * tile_weights_;
    if (!is_measured(tile)) compute({first, std::min(tile_weights_, weight_count_ - first)}, out, scratch);
  }
  const std::lock_guard lock{mutex_};
  return sums_.of_errors == 0 ? 0 : std::sqrt(sums_.of_errors / sums_.of_weights);
}

}  // namespace ferry::quantise
