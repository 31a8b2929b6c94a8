// The importance matrices that llama-imatrix writes: for each tensor, the squares of its inputs, summed over some text.
#pragma once

#include <map>

#include "ferry/catalog.hpp"

namespace ferry::quantise {

/// Of one tensor. A stack of experts has a row of sums for each. The sums stay in the file until they are needed.
struct Importance {
  Source source;
  std::uint64_t offset;
  std::uint64_t sum_count;
  std::vector<float> divisors;  ///< How many inputs went into the sums: one number for all rows, or one for each.

  /// Reads one row of means, scaled so that the largest is about 1.
  void read(std::uint64_t row, std::span<float> means) const;
};

using ImportanceMatrix = std::map<std::string, Importance, std::less<>>;

/// Takes the GGUF form or the older one.
ImportanceMatrix open_importance_matrix(std::string_view path, Catalog& catalog);

}  // namespace ferry::quantise
