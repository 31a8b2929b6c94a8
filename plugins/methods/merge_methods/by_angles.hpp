// Weighted sums whose weights follow from the lengths of the models' tensors and the angles between them.
#pragma once

#include <cmath>

#include "linear.hpp"

namespace ferry::methods {

/// The dot product of each pair of vectors. With a base, those are the differences from it.
struct DotProducts {
  std::size_t count;
  std::span<const double> values;  ///< [count][count], of which only the upper triangle is filled.

  double operator()(std::size_t one, std::size_t other) const {
    return values[std::min(one, other) * count + std::max(one, other)];
  }
  double norm(std::size_t one) const { return std::sqrt((*this)(one, one)); }
};

using ChooseWeights = std::function<std::vector<double>(const DotProducts&)>;

/// What counts as one vector. A column is the elements that differ only along the first axis.
enum class Vectors { whole_tensors, rows, columns };

Source merge_by_angles(const MergeInput& input, Vectors vectors, ChooseWeights choose, Catalog& catalog);

}  // namespace ferry::methods
