// Turning F32 into ggml's quantised blocks, with the bytes that llama.cpp gives.
#pragma once

#include "ferry/dtype.hpp"
#include "ggml/kernels.hpp"

namespace ferry::ggml {

/// Whole blocks of weights, within `batch_weights` and followed by `read_padding`.
struct Batch {
  const Kernels& kernels;
  const float* weights;
  const float* importance;  ///< From `Encoder::weigh`, or null.
  std::size_t count;
};

/// No type can hold a weight of this magnitude, and the searches would overflow on it.
inline constexpr float unencodable_magnitude = 1e9F;

struct Encoder {
  Dtype dtype;
  /// Returns false if a block's scale is too large for its F16.
  bool (*encode)(const Batch& batch, std::uint8_t* blocks);
  /// Turns the importance of a row's columns into that of its weights, in place. Null if the type has no use for it.
  void (*weigh)(const Kernels& kernels, std::span<const float> row, float* importance);
};

std::span<const Encoder> encoders();
/// Null if there is none.
const Encoder* find_encoder(const Dtype& type);

}  // namespace ferry::ggml
