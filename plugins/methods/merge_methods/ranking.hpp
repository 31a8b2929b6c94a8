// Finding the k-th smallest of more keys than fit in memory, exactly, in two passes.
#pragma once

#include "merged.hpp"

namespace ferry::methods {

/// The first pass counts the keys by their upper 16 bits, which tells in which of those bins a rank falls. The second
/// counts the keys of that bin by their lower 16 bits.
class Ranking {
 public:
  static constexpr std::size_t pass_count = 2;

  /// Each series is ranked by itself.
  Ranking(std::size_t series, std::size_t ranks_each) : ranks_each_(ranks_each), targets_(series * ranks_each) {}

  std::uint64_t partial_bytes() const { return targets_.size() * bins * sizeof(std::uint32_t); }

  /// Counts some of a tile's keys.
  void count(std::size_t pass, std::size_t series, std::span<const std::uint32_t> keys, std::span<std::byte> partial,
             const Kernels& kernels) const;
  void combine(std::span<const std::byte> partial);

  /// Call it when the first pass has ended, with the ranks from 0 of each series in turn.
  void seek(std::span<const std::uint64_t> ranks);
  /// Call it when the second has.
  void conclude();
  std::uint32_t key(std::size_t series, std::size_t rank = 0) const {
    return targets_[series * ranks_each_ + rank].key;
  }

 private:
  static constexpr std::size_t bins = 1 << 16;

  struct Target {
    std::uint64_t rank = 0;  ///< Among the keys that start as `key` does.
    std::uint32_t key = 0;
  };

  /// Appends 16 bits to the target's key, from that histogram.
  void narrow(Target& target, std::size_t histogram) const;

  std::size_t ranks_each_;
  std::vector<Target> targets_;
  std::vector<std::uint64_t> counts_;
};

}  // namespace ferry::methods
