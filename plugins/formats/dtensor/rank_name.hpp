// The names of a set of ranks' files.
#pragma once

#include <optional>
#include <string>

namespace ferry::dtensor {

/// "model_world_size_8_rank_3.pt", "weights-rank03.pth". A name says which files belong together, and no more.
struct RankName {
  /// Empty unless a number follows "rank" in it.
  static std::optional<RankName> of(std::string_view name);

  std::string for_rank(std::uint64_t other) const;

  std::string before;
  std::string after;
  std::size_t least_digits;
  std::uint64_t rank;
  std::optional<std::uint64_t> world_size;
};

}  // namespace ferry::dtensor
