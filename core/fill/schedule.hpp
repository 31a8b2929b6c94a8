// Cutting outputs into tasks.
#pragma once

#include "fill/column_groups.hpp"
#include "fill/tiling.hpp"

namespace ferry::core {

/// A range of an output that starts in `segment`, one tile of that segment, or a range of the bands of its group.
struct Task {
  Sink* sink;
  const Segment* segment;
  std::size_t ordinal;  ///< Of the segment, among those of all targets.
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  std::optional<Box> tile = {};
  const ColumnGroup* group = nullptr;

  /// About how many bytes it writes.
  std::uint64_t weight() const;
};

/// The most bytes that a block may have to keep together.
inline constexpr std::uint64_t largest_grain = 16;

/// Writes end on multiples of the block size, so that each fills whole pages.
std::uint64_t block_end(std::uint64_t begin, std::uint64_t block_bytes);

/// Hands out tasks in file order. They are made as they are asked for, so their number costs no memory. Thread-safe.
class Schedule {
 public:
  /// Learns that the first so many segments are complete. One call at a time, with ever larger counts.
  using OnFinished = std::function<void(std::size_t segment_count)>;

  /// A share is one stretch of the `bytes` that are to be written.
  Schedule(std::span<const Target> targets, std::span<const ColumnGroup> groups, const Budget& budget,
           std::uint64_t bytes, Share share, OnFinished on_finished);

  /// `done` has the ordinals of the caller's tasks that were completed since its last call.
  std::optional<Task> next(std::span<const std::size_t> done);

 private:
  std::optional<Task> next_of_any_share();
  bool has_tasks(const Segment& first_pending) const;
  void finish_segment();
  Task next_bands();
  Task next_tile();
  Task next_range();

  std::mutex mutex_;
  std::span<const Target> targets_;
  std::span<const ColumnGroup> groups_;  // Those that have tasks left.
  const Budget& budget_;
  std::uint64_t share_begin_;
  std::uint64_t share_end_;
  OnFinished on_finished_;
  Sink* sink_ = nullptr;
  std::span<const Segment> pending_;
  std::size_t ordinal_ = 0;   // Of the first pending segment.
  std::uint64_t taken_ = 0;   // Its bytes, tiles or bands.
  std::uint64_t passed_ = 0;  // The bytes of all tasks so far.
  std::optional<Tiling> tiling_;
  std::vector<std::size_t> running_;  // Ordinals, ascending.
  std::size_t finished_ = 0;
};

}  // namespace ferry::core
