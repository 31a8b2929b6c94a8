// Cutting outputs into tasks.
#pragma once

#include "fill/tiling.hpp"
#include "fill/verifier.hpp"
#include "io/sink.hpp"

namespace ferry::core {

/// A stretch of an output: a tensor, given bytes, or else zeros.
struct Segment {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  const Tensor* tensor = nullptr;
  std::string bytes = {};
  Crc32Sum* sum = nullptr;  ///< Receives the tensor's bytes as written.
  bool is_written = false;
  bool is_verified = true;                   ///< Whether the checksums that cover the tensor are to be checked.
  std::vector<Verifier::Claim> claims = {};  ///< One for each chunk, or none.
  bool is_tiled = false;                     ///< Whether it goes by tiles, and not by the blocks of the output.

  std::uint64_t end() const { return offset + size; }
  bool is_sequential() const { return size > 0 && tensor != nullptr && tensor->chunks.front().source->is_sequential(); }
  bool is_computed() const { return size > 0 && tensor != nullptr && tensor->chunks.front().source->is_computed(); }
  /// The last place up to `limit` at which it can be cut.
  std::uint64_t cut(std::uint64_t limit) const;
};

/// An allocated sink, and its segments in order and without gaps.
struct Target {
  Sink* sink;
  std::span<Segment> segments;
};

/// A range of an output that starts in `segment`, or one tile of that segment.
struct Task {
  Sink* sink;
  const Segment* segment;
  std::size_t ordinal;  ///< Of the segment, among those of all targets.
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  std::optional<Box> tile = {};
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
  Schedule(std::span<const Target> targets, const Budget& budget, std::uint64_t bytes, Share share,
           OnFinished on_finished);

  /// `done` is the caller's last task, if it had one.
  std::optional<Task> next(const std::optional<Task>& done);

 private:
  std::optional<Task> next_of_any_share();
  void finish_segment();
  Task next_tile();
  Task next_range();

  std::mutex mutex_;
  std::span<const Target> targets_;
  const Budget& budget_;
  std::uint64_t share_begin_;
  std::uint64_t share_end_;
  OnFinished on_finished_;
  Sink* sink_ = nullptr;
  std::span<const Segment> pending_;
  std::size_t ordinal_ = 0;   // Of the first pending segment.
  std::uint64_t taken_ = 0;   // Its bytes or tiles.
  std::uint64_t passed_ = 0;  // The bytes of all tasks so far.
  std::optional<Tiling> tiling_;
  std::vector<std::size_t> running_;  // Ordinals, ascending.
  std::size_t finished_ = 0;
};

}  // namespace ferry::core
