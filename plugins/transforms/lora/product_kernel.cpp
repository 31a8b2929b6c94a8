// Highway includes this file once for each instruction set.
#include "product_kernel.hpp"

#include <algorithm>
#include <array>

#include "common/dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "product_kernel.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ferry::lora::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> floats;
constexpr std::size_t lanes = hn::MaxLanes(floats);
// The sums of a patch stay in registers: 24 of AVX-512's 32, and 12 of the others' 16.
constexpr std::size_t patch_rows = 6;
constexpr std::size_t patch_vectors = HWY_TARGET == HWY_AVX3 ? 4 : 2;
constexpr std::size_t patch_columns = patch_vectors * lanes;
static_assert(ProductBlock::column_padding % patch_columns == 0);

template <std::size_t rows>
HWY_INLINE void add_patch(const ProductBlock& block, const float* left, const float* right, float* out,
                          std::size_t out_stride) {
  hn::Vec<decltype(floats)> sums[rows][patch_vectors];
  for (auto& row : sums) {
    for (auto& sum : row) sum = hn::Zero(floats);
  }
  for (std::size_t step = 0; step < block.depth; ++step, left += block.left_depth_stride, right += block.right_stride) {
    for (std::size_t row = 0; row < rows; ++row) {
      const auto of_row = hn::Set(floats, left[row * block.left_row_stride]);
      for (std::size_t vector = 0; vector < patch_vectors; ++vector)
        sums[row][vector] = hn::MulAdd(of_row, hn::LoadU(floats, right + vector * lanes), sums[row][vector]);
    }
  }
  const auto factor = hn::Set(floats, block.factor);
  for (std::size_t row = 0; row < rows; ++row) {
    for (std::size_t vector = 0; vector < patch_vectors; ++vector) {
      float* place = out + row * out_stride + vector * lanes;
      hn::StoreU(hn::MulAdd(factor, sums[row][vector], hn::LoadU(floats, place)), floats, place);
    }
  }
}

/// All columns of some rows, so that `out` is walked in order.
template <std::size_t rows>
void add_band(const ProductBlock& given, std::size_t first_row) {
  const ProductBlock block = given;  // A copy, which the stores to `out` cannot alias.
  const float* left = block.left + first_row * block.left_row_stride;
  float* out = block.out + first_row * block.out_stride;
  std::size_t column = 0;
  for (; column + patch_columns <= block.columns; column += patch_columns)
    add_patch<rows>(block, left, block.right + column, out + column, block.out_stride);
  if (column == block.columns) return;

  // The last columns go through a whole patch too, which gives them the same arithmetic as the others.
  const std::size_t rest = block.columns - column;
  std::array<float, rows * patch_columns> padded{};
  for (std::size_t row = 0; row < rows; ++row)
    std::copy_n(out + row * block.out_stride + column, rest, &padded[row * patch_columns]);
  add_patch<rows>(block, left, block.right + column, padded.data(), patch_columns);
  for (std::size_t row = 0; row < rows; ++row)
    std::copy_n(&padded[row * patch_columns], rest, out + row * block.out_stride + column);
}

void add_product(const ProductBlock& block) {
  std::size_t row = 0;
  for (; row + patch_rows <= block.rows; row += patch_rows) add_band<patch_rows>(block, row);
  for (; row < block.rows; ++row) add_band<1>(block, row);
}

}  // namespace ferry::lora::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace ferry::lora::HWY_NAMESPACE {

constexpr ProductKernel table(const char* instruction_set) { return {instruction_set, add_product}; }

}  // namespace ferry::lora::HWY_NAMESPACE

#if HWY_ONCE
namespace ferry::lora {

std::vector<ProductKernel> supported_product_kernels() { return FERRY_SUPPORTED_KERNELS(table); }

}  // namespace ferry::lora
#endif
