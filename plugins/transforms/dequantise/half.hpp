// Reading an F16.
#pragma once

#include "ferry/source.hpp"

namespace ferry::dequantise {

inline float half_at(const std::uint8_t* bytes) {
  const std::uint32_t bits = load_le<std::uint16_t>(bytes);
  const std::uint32_t magnitude = bits & 0x7FFFU;
  const std::uint32_t exponent_change = (magnitude >= 0x7C00 ? 255U - 31 : 127U - 15) << 23U;
  // Subnormal scales are common, and no subnormal float may appear on the way: those are slow, or flushed to zero.
  const std::uint32_t widened = magnitude < 0x400 ? std::bit_cast<std::uint32_t>(float(magnitude) * 0x1p-24F)
                                                  : (magnitude << 13U) + exponent_change;
  return std::bit_cast<float>(widened | (bits & 0x8000U) << 16U);
}

}  // namespace ferry::dequantise
