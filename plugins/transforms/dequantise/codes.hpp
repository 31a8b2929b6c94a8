// Reading packed codes as F32, before any scale is applied.
#pragma once

#include "ferry/tiled.hpp"
#include "kernels.hpp"

namespace ferry::dequantise {

/// What the 16 values of a nibble mean.
inline constexpr NibbleTable e2m1_values{0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0F, -0.5, -1, -1.5, -2, -3, -4, -6};
inline constexpr NibbleTable plain_nibbles{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

/// Unsigned fields of 1 to 8 bits that follow one another in little-endian bytes, lowest bits first.
struct Fields {
  unsigned bits;
  int offset = 0;              ///< It is taken off each field.
  bool is_signed = false;      ///< Bytes in two's complement.
  bool is_high_first = false;  ///< Of the two nibbles of a byte.
  /// With either of these, a field is an index into it. The second holds F32 for each value that a field can have.
  std::vector<float> table = {};
  Source stored_table = {};
};

/// Each row of `columns` fields starts anew, `row_bytes` after the last.
std::unique_ptr<Tiled> read_fields(Source bytes, std::uint64_t row_bytes, std::uint64_t columns, Fields fields,
                                   const Kernels& kernels);

/// Which nibble of a word, counted from the lowest, belongs to each of eight rows.
using NibbleOrder = std::array<int, 8>;

/// A row of `columns` 32-bit words holds eight rows of the result.
std::unique_ptr<Tiled> read_nibble_rows(Source words, std::uint64_t columns, const NibbleOrder& order,
                                        const NibbleTable& table, const Kernels& kernels);

/// Of any float type of 8 bits.
std::unique_ptr<Tiled> read_fp8(Source codes, const Dtype& type);

}  // namespace ferry::dequantise
