// The loops that make FP8 codes. Each instruction set gives the same bits.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ferry::quantise {

/// The float type that a model computes in.
enum class Precision { f32, bf16, f16 };

struct Fp8Kernels {
  const char* instruction_set;
  /// NaN if there is one.
  float (*largest_magnitude)(const float* values, std::size_t count);
  /// Divides by the scale, and gives the nearest E4M3 within its range. As in compressed-tensors, which divides in the
  /// model's own type, the quotient is rounded to that type first.
  void (*encode)(const float* values, std::size_t count, float scale, Precision precision, std::uint8_t* codes);
};

/// The fastest that this processor can run.
Fp8Kernels best_fp8_kernels();

}  // namespace ferry::quantise
