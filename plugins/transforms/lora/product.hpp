// Adding the product of an adapter's two low-rank factors to a part of a weight.
#pragma once

#include "ferry/tiled.hpp"

namespace ferry::lora {

/// Whole rows of a weight, or a piece of one row, so that its values lie together in the tensor.
struct Patch {
  std::uint64_t row;
  std::uint64_t column;
  std::size_t rows;
  std::size_t columns;
  std::uint64_t first;  ///< The index of its first value in the tensor.
  std::span<float> values;

  std::span<float> row_at(std::size_t index) const { return values.subspan(index * columns, columns); }
};

/// A or B: [rank, length] if it is rank-major, else [length, rank]. Those of stacked experts lie one after another.
struct Factor {
  Floats values;
  bool is_rank_major;
};

/// Adds `factor` times the product of a factor that runs along the rows and one that runs along the columns.
struct Product {
  Factor of_rows;
  Factor of_columns;
  std::uint64_t rank;
  float factor;
  /// The weight's rows are those of this many matrices, each with factors of its own.
  std::uint64_t experts = 1;

  /// The scratch memory, in floats, that `add_to` would like if it may have up to `most`. It needs a little anyway.
  std::size_t scratch_floats(std::size_t most) const;
  /// `scratch` is at least as large as some result of `scratch_floats`. Its size has no effect on the values.
  void add_to(const Patch& patch, std::span<float> scratch) const;

 private:
  /// The patch's row is counted from the expert's first.
  void add_to_expert(std::uint64_t expert, const Patch& patch, std::span<float> scratch) const;
};

}  // namespace ferry::lora
