// Arithmetic on sizes that come from a file.
#pragma once

#include "ferry/error.hpp"

namespace ferry {

inline std::uint64_t checked_add(std::uint64_t left, std::uint64_t right) {
  std::uint64_t sum = 0;
  if (__builtin_add_overflow(left, right, &sum)) malformed("a size overflows 64 bits (", left, " + ", right, ")");
  return sum;
}

inline std::uint64_t checked_mul(std::uint64_t left, std::uint64_t right) {
  std::uint64_t product = 0;
  if (__builtin_mul_overflow(left, right, &product)) malformed("a size overflows 64 bits (", left, " x ", right, ")");
  return product;
}

/// The bytes from `offset` to the next multiple of `alignment`.
inline std::uint64_t padding_to(std::uint64_t offset, std::uint64_t alignment) {
  return (alignment - offset % alignment) % alignment;
}

}  // namespace ferry
