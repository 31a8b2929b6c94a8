// The factors are read a panel at a time, so memory does not grow with the rank or the weight:
//
//                    side
//                 +-------+
//           depth | right |      The product of a left and a right panel is added to a block of the patch.
//         +-----+ +-------+
//    side | left| | block |
//         +-----+ +-------+
#include "product.hpp"

#include "product_kernel.hpp"

namespace ferry::lora {
namespace {

// Fixed, since the sum is rounded after each such part of the rank.
constexpr std::uint64_t deepest_panel = 128;
constexpr std::size_t shortest_side = ProductBlock::column_padding;
constexpr std::size_t longest_side = 512;
// Rows that lie a power of two apart would compete for the same lines of the L1 cache.
constexpr std::size_t row_gap = 16;

/// A left panel, a right one, and a right one before it is transposed.
std::size_t floats_for(std::size_t side, std::size_t depth) { return 3 * depth * (side + row_gap); }

std::size_t side_within(std::size_t floats, std::size_t depth) {
  std::size_t side = longest_side;
  while (side > shortest_side && floats_for(side, depth) > floats) side /= 2;
  return side;
}

/// Which part of a factor a panel holds.
struct Panel {
  std::uint64_t begin;  ///< Along the weight.
  std::size_t length;
  std::uint64_t first_rank;
  std::size_t depth;
  std::uint64_t expert;
};

/// Reads a panel in the order that the factor is stored in, with its lines `stride` apart.
void read_panel(const Product& product, const Factor& factor, const Panel& panel, float* out, std::size_t stride) {
  const bool by_rank = factor.is_rank_major;
  const std::uint64_t per_expert = factor.values.count() / product.experts;
  const std::uint64_t stored_stride = by_rank ? per_expert / product.rank : product.rank;
  const std::uint64_t first = panel.expert * per_expert + (by_rank ? panel.first_rank * stored_stride + panel.begin
                                                                   : panel.begin * stored_stride + panel.first_rank);
  const std::size_t lines = by_rank ? panel.depth : panel.length;
  const std::size_t line = by_rank ? panel.length : panel.depth;
  if (line == stored_stride && line == stride) {
    factor.values.read(first, {out, lines * line});
    return;
  }
  for (std::size_t at = 0; at < lines; ++at) factor.values.read(first + at * stored_stride, {out + at * stride, line});
}

/// Reads a panel as [depth, length], with zeros up to the kernel's padding.
void read_right_panel(const Product& product, const Factor& factor, const Panel& panel, float* out, std::size_t stride,
                      float* spare) {
  if (factor.is_rank_major) {
    read_panel(product, factor, panel, out, stride);
  } else {
    read_panel(product, factor, panel, spare, panel.depth);
    for (std::size_t step = 0; step < panel.depth; ++step) {
      for (std::size_t at = 0; at < panel.length; ++at) out[step * stride + at] = spare[at * panel.depth + step];
    }
  }
  const std::size_t padding = padding_to(panel.length, ProductBlock::column_padding);
  for (std::size_t step = 0; step < panel.depth; ++step) std::fill_n(out + step * stride + panel.length, padding, 0.0F);
}

const ProductKernel& fastest_kernel() {
  static const ProductKernel fastest = supported_product_kernels().front();
  return fastest;
}

}  // namespace

std::size_t Product::scratch_floats(std::size_t most) const {
  const std::size_t depth = std::min(rank, deepest_panel);
  return floats_for(side_within(most, depth), depth);
}

void Product::add_to(const Patch& patch, std::span<float> scratch) const {
  const std::uint64_t expert_rows = of_rows.values.count() / experts / rank;
  for (std::size_t done = 0; done < patch.rows;) {
    const std::uint64_t row = patch.row + done;
    const std::size_t rows = std::min<std::uint64_t>(patch.rows - done, expert_rows - row % expert_rows);
    const std::size_t offset = done * patch.columns;
    add_to_expert(row / expert_rows,
                  {row % expert_rows, patch.column, rows, patch.columns, patch.first + offset,
                   patch.values.subspan(offset, rows * patch.columns)},
                  scratch);
    done += rows;
  }
}

void Product::add_to_expert(std::uint64_t expert, const Patch& patch, std::span<float> scratch) const {
  const std::size_t most_depth = std::min(rank, deepest_panel);
  const std::size_t side = side_within(scratch.size(), most_depth);
  const std::size_t stride = side + row_gap;
  float* const right = scratch.data();
  float* const left = right + most_depth * stride;
  float* const spare = left + most_depth * stride;

  for (std::uint64_t first_rank = 0; first_rank < rank; first_rank += deepest_panel) {
    const std::size_t depth = std::min(deepest_panel, rank - first_rank);
    for (std::size_t row = 0; row < patch.rows; row += side) {
      const std::size_t rows = std::min(side, patch.rows - row);
      const bool by_rank = of_rows.is_rank_major;
      read_panel(*this, of_rows, {patch.row + row, rows, first_rank, depth, expert}, left, by_rank ? stride : depth);
      for (std::size_t column = 0; column < patch.columns; column += side) {
        const std::size_t columns = std::min(side, patch.columns - column);
        read_right_panel(*this, of_columns, {patch.column + column, columns, first_rank, depth, expert}, right, stride,
                         spare);
        fastest_kernel().add_product({rows, columns, depth, factor, left, by_rank ? 1 : depth, by_rank ? stride : 1,
                                      right, stride, &patch.row_at(row)[column], patch.columns});
      }
    }
  }
}

}  // namespace ferry::lora
