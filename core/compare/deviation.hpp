// How far two runs of elements are apart.
#pragma once

#include "ferry/dtype.hpp"
#include "io/source.hpp"

namespace ferry::core {

struct Tolerance {
  double absolute;
  double relative;
};

/// The first fields are those of ferry_comparison.
struct Deviation {
  std::uint64_t differing_count = 0;
  std::uint64_t not_finite_count = 0;
  double absolute_error = 0;
  double relative_error = 0;
  // Sums, for the norms and the cosine.
  double first_squares = 0;
  double second_squares = 0;
  double difference_squares = 0;

  void merge(const Deviation& other);
};

/// Whether its elements can be read as numbers.
bool is_numeric(const Dtype& type);

/// Both dtypes are numeric and the counts of elements are equal, or else the dtypes are and bytes are counted.
Deviation deviation_of(const Dtype& first_type, ConstBytes first, const Dtype& second_type, ConstBytes second,
                       const Tolerance& tolerance);

}  // namespace ferry::core
