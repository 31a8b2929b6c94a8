// Highway includes this file once for each instruction set, and the compiler vectorises the loops for each.
#include "fp8_kernels.hpp"

#include <algorithm>
#include <bit>

#include "common/dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fp8_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ferry::quantise::HWY_NAMESPACE {

constexpr std::int32_t magnitude_mask = 0x7FFFFFFF;

float largest_magnitude(const float* values, std::size_t count) {
  // The bits of floats without their signs have the order of their values, with NaNs last.
  std::int32_t largest = 0;
  for (std::size_t at = 0; at < count; ++at) {
    const std::int32_t magnitude = __builtin_bit_cast(std::int32_t, values[at]) & magnitude_mask;
    largest = magnitude > largest ? magnitude : largest;
  }
  return __builtin_bit_cast(float, largest);
}

/// Rounds the bits of a positive float to nearest even, and shifts out the last `dropped` of them.
template <int dropped>
HWY_INLINE std::int32_t shortened(std::int32_t bits) {
  if constexpr (dropped == 0) return bits;
  return (bits + ((1 << dropped) - 1) / 2 + (bits >> dropped & 1)) >> dropped;
}

template <int dropped>
void encode_with(const float* __restrict values, std::size_t count, float scale, std::uint8_t* __restrict codes) {
  constexpr auto largest = std::bit_cast<std::int32_t>(448.0F);
  constexpr auto least_normal = std::bit_cast<std::int32_t>(0x1p-6F);
  // Floats of this size are as far apart as E4M3's subnormals, so adding it rounds to one of those.
  constexpr float subnormal_base = 0x1p14F;
  constexpr auto subnormal_bits = std::bit_cast<std::int32_t>(subnormal_base);
  constexpr std::int32_t bias_change = (127 - 7) << 3;
  for (std::size_t at = 0; at < count; ++at) {
    const auto quotient = __builtin_bit_cast(std::int32_t, values[at] / scale);
    const std::int32_t magnitude = quotient & magnitude_mask;
    const std::int32_t rounded = shortened<dropped>(magnitude < largest ? magnitude : largest) << dropped;
    const std::int32_t normal = shortened<20>(rounded) - bias_change;
    const std::int32_t subnormal =
        __builtin_bit_cast(std::int32_t, __builtin_bit_cast(float, rounded) + subnormal_base) - subnormal_bits;
    codes[at] = std::uint8_t((rounded < least_normal ? subnormal : normal) | (quotient >> 24 & 0x80));
  }
}

constexpr std::size_t run_length = 128;

/// As `encode_with<16>` for one run, but mostly in 16 bits. Returns false if a code is subnormal, as few are.
HWY_INLINE bool try_encode_bf16(const float* __restrict values, float scale, std::uint8_t* __restrict codes) {
  constexpr std::int16_t largest = 0x43E0;        // 448
  constexpr std::uint16_t least_normal = 0x3C80;  // 2^-6
  constexpr std::int16_t bias_change = (127 - 7) << 3;
  std::uint16_t least = UINT16_MAX;  // One less than the least magnitude that is not zero.
  for (std::size_t at = 0; at < run_length; ++at) {
    const auto bits = __builtin_bit_cast(std::uint32_t, values[at] / scale);
    const auto quotient = std::uint16_t((bits + 0x7FFFU + (bits >> 16U & 1U)) >> 16U);
    const auto magnitude = std::min(std::int16_t(quotient & 0x7FFFU), largest);
    least = std::min(least, std::uint16_t(magnitude - 1));
    const auto normal =
        std::int16_t(std::int16_t(std::int16_t(magnitude + 7 + (magnitude >> 4 & 1)) >> 4) - bias_change);
    codes[at] = std::uint8_t(std::max(normal, std::int16_t{0}) | std::uint16_t(quotient >> 8U & 0x80U));
  }
  return least >= least_normal;
}

void encode_bf16(const float* values, std::size_t count, float scale, std::uint8_t* codes) {
  for (; count >= run_length; count -= run_length, values += run_length, codes += run_length) {
    if (!try_encode_bf16(values, scale, codes)) encode_with<16>(values, run_length, scale, codes);
  }
  encode_with<16>(values, count, scale, codes);
}

void encode(const float* values, std::size_t count, float scale, Precision precision, std::uint8_t* codes) {
  if (precision == Precision::bf16) return encode_bf16(values, count, scale, codes);
  if (precision == Precision::f16) return encode_with<13>(values, count, scale, codes);
  encode_with<0>(values, count, scale, codes);
}

}  // namespace ferry::quantise::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace ferry::quantise::HWY_NAMESPACE {

constexpr Fp8Kernels table(const char* instruction_set) { return {instruction_set, largest_magnitude, encode}; }

}  // namespace ferry::quantise::HWY_NAMESPACE

#if HWY_ONCE
namespace ferry::quantise {

Fp8Kernels best_fp8_kernels() { return FERRY_SUPPORTED_KERNELS(table).front(); }

}  // namespace ferry::quantise
#endif
