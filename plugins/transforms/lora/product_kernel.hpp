// The matrix product of a fold, compiled for several instruction sets and chosen at run time.
#pragma once

#include <cstddef>
#include <vector>

namespace ferry::lora {

/// out += factor * left * right, for a left of [rows, depth] and a right of [depth, columns].
struct ProductBlock {
  /// The right matrix's rows must be readable up to a multiple of this many columns.
  static constexpr std::size_t column_padding = 64;

  std::size_t rows;
  std::size_t columns;
  std::size_t depth;
  float factor;
  const float* left;
  std::size_t left_row_stride;
  std::size_t left_depth_stride;
  const float* right;
  std::size_t right_stride;
  float* out;
  std::size_t out_stride;
};

struct ProductKernel {
  const char* instruction_set;
  /// Sums each element's products in the order of the depth, so its result does not depend on the block that it is in.
  void (*add_product)(const ProductBlock& block);
};

/// Those that this processor can run, the fastest first.
std::vector<ProductKernel> supported_product_kernels();

}  // namespace ferry::lora
