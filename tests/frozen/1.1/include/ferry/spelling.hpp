// Hints for mistyped names.
#pragma once

#include <numeric>

#include "ferry/escape.hpp"

namespace ferry {
namespace detail {

/// Insertions, deletions, substitutions and swaps of neighbours.
inline std::size_t edit_distance(std::string_view one, std::string_view other) {
  std::vector<std::size_t> before(other.size() + 1);
  std::vector<std::size_t> last(other.size() + 1);
  std::vector<std::size_t> row(other.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (std::size_t i = 1; i <= one.size(); ++i) {
    std::swap(before, last);
    std::swap(last, row);
    row[0] = i;
    for (std::size_t j = 1; j <= other.size(); ++j) {
      row[j] = std::min({last[j] + 1, row[j - 1] + 1, last[j - 1] + (one[i - 1] == other[j - 1] ? 0 : 1)});
      const bool swapped = i > 1 && j > 1 && one[i - 1] == other[j - 2] && one[i - 2] == other[j - 1];
      if (swapped) row[j] = std::min(row[j], before[j - 2] + 1);
    }
  }
  return row.back();
}

}  // namespace detail

/// The candidate that `typed` is most likely a slip for, or empty.
inline std::string nearest(std::string_view typed, const std::vector<std::string>& candidates) {
  constexpr std::size_t longest = 200;
  std::size_t best = typed.size() < 2 ? 0 : typed.size() < 7 ? 2 : 3;
  std::string found;
  for (const std::string& candidate : candidates) {
    if (candidate.size() > longest || typed.size() > longest) continue;
    if (const std::size_t distance = detail::edit_distance(typed, candidate); distance < best) {
      best = distance;
      found = candidate;
    }
  }
  return found;
}

/// "did you mean 'x'?", or else the choices.
inline std::string choice_hint(std::string_view typed, const std::vector<std::string>& choices) {
  if (choices.empty()) return {};
  const std::string near = nearest(typed, choices);
  return near.empty() ? "choose from " + quote_some(choices, 16) : concat("did you mean ", quote(near), '?');
}

}  // namespace ferry
