// The loops that turn codes into weights. Each instruction set gives the same bits.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace ferry::dequantise {

using NibbleTable = std::array<float, 16>;

/// Runs of values, each with one scale. At most one of `zeros`, `biases` and `divides` is set.
struct Groups {
  float* values;
  std::size_t count;
  std::size_t length;
  const float* scales;
  const float* zeros;   ///< Taken off before scaling.
  const float* biases;  ///< Added after scaling.
  bool divides;
};

/// Whether an E8M0 scale can make an E2M1 value subnormal, infinite or NaN.
constexpr bool is_extreme_exponent(std::uint8_t exponent) { return std::uint8_t(exponent - 2) > 250; }

struct Kernels {
  const char* instruction_set;
  /// Looks up the eight nibbles of each 32-bit word. `is_high_first` swaps the two of each byte.
  void (*expand_nibbles)(const std::uint8_t* words, std::size_t word_count, bool is_high_first,
                         const NibbleTable& table, float* out);
  /// Looks up one nibble of each word.
  void (*pick_nibbles)(const std::uint32_t* words, std::size_t count, int shift, const NibbleTable& table, float* out);
  /// Reads one nibble of each word as E2M1, and gives it as BF16, times 2^(exponent - 127). Wrong for an extreme
  /// exponent.
  void (*scale_e2m1)(const std::uint16_t* words, const std::uint8_t* exponents, std::size_t count, int shift,
                     std::uint16_t* out);
  bool (*has_extreme_exponent)(const std::uint8_t* exponents, std::size_t count);
  /// Gives `(byte ^ flip) - offset`.
  void (*widen_bytes)(const std::uint8_t* bytes, std::size_t count, int flip, int offset, float* out);
  void (*scale)(const Groups& groups);
};

/// The fastest that this processor can run.
Kernels best_kernels();

}  // namespace ferry::dequantise
