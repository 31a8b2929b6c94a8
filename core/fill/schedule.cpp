#include "fill/schedule.hpp"

#include "fill/tensor_reader.hpp"
#include "os/memory.hpp"

namespace ferry::core {
namespace {

using os::huge_page_bytes;

std::uint64_t share_start(std::uint64_t bytes, std::uint32_t rank, std::uint32_t rank_count) {
  return rank == rank_count ? UINT64_MAX : bytes / rank_count * rank;
}

}  // namespace

std::uint64_t Segment::cut(std::uint64_t limit) const {
  if (limit >= end()) return end();
  return tensor == nullptr ? limit : limit - (limit - offset) % TensorReader::grain(*tensor);
}

std::uint64_t Task::weight() const {
  if (group != nullptr) return group->byte_size() / group->band_count() * (end - begin);
  return tile ? element_count(tile->extent) * segment->tensor->dtype.block_bytes : end - begin;
}

std::uint64_t block_end(std::uint64_t begin, std::uint64_t block_bytes) {
  return ((begin + largest_grain) / block_bytes + 1) * block_bytes;
}

Schedule::Schedule(std::span<const Target> targets, std::span<const ColumnGroup> groups, const Budget& budget,
                   std::uint64_t bytes, Share share, OnFinished on_finished)
    : targets_(targets),
      groups_(groups),
      budget_(budget),
      share_begin_(share_start(bytes, share.rank, share.rank_count)),
      share_end_(share_start(bytes, share.rank + 1, share.rank_count)),
      on_finished_(std::move(on_finished)) {}

std::optional<Task> Schedule::next(std::span<const std::size_t> done) {
  const std::lock_guard lock{mutex_};
  for (const std::size_t ordinal : done) running_.erase(std::find(running_.begin(), running_.end(), ordinal));
  std::optional<Task> task;
  while (!task && passed_ < share_end_) {
    task = next_of_any_share();
    if (!task) break;
    if (std::exchange(passed_, passed_ + task->weight()) < share_begin_) task.reset();
  }
  if (task) running_.push_back(task->ordinal);
  if (const std::size_t finished = running_.empty() ? ordinal_ : running_.front(); on_finished_ && finished > finished_)
    on_finished_(finished_ = finished);
  return task;
}

std::optional<Task> Schedule::next_of_any_share() {
  while (pending_.empty() || !has_tasks(pending_.front())) {
    if (!pending_.empty()) {
      finish_segment();
      continue;
    }
    if (targets_.empty()) return std::nullopt;
    sink_ = targets_.front().sink;
    pending_ = targets_.front().segments;
    targets_ = targets_.subspan(1);
  }
  if (pending_.front().way == Segment::Way::with_group) return next_bands();
  return pending_.front().way == Segment::Way::by_tiles ? next_tile() : next_range();
}

// A group's tasks all count for its first segment, so none of its segments is taken as finished while one runs.
bool Schedule::has_tasks(const Segment& first_pending) const {
  if (first_pending.way == Segment::Way::with_group) return !groups_.empty() && groups_.front().ordinal() == ordinal_;
  return first_pending.size > 0 && !first_pending.is_written;
}

void Schedule::finish_segment() {
  pending_ = pending_.subspan(1);
  ++ordinal_;
  taken_ = 0;
}

Task Schedule::next_bands() {
  const ColumnGroup& group = groups_.front();
  const std::uint64_t end = pending_.front().is_sequential() ? group.band_count() : taken_ + 1;
  Task task{sink_, &pending_.front(), ordinal_, std::exchange(taken_, end), end, {}, &group};
  if (end == group.band_count()) {
    groups_ = groups_.subspan(1);
    finish_segment();
  }
  return task;
}

Task Schedule::next_tile() {
  if (taken_ == 0) tiling_.emplace(*pending_.front().tensor, budget_);
  Task task{sink_, &pending_.front(), ordinal_, 0, 0, tiling_->at(taken_++)};
  if (taken_ == tiling_->count()) finish_segment();
  return task;
}

// Small neighbours share one write. A sequential source is left to one thread.
Task Schedule::next_range() {
  Task task{sink_, &pending_.front(), ordinal_, pending_.front().offset + taken_};
  const bool is_sequential = pending_.front().is_sequential();
  // Threads that fault on one huge page together each clear a page for it.
  const bool by_huge_pages = sink_->memory() != nullptr && pending_.front().size >= budget_.threads * huge_page_bytes;
  const bool alone = is_sequential || by_huge_pages;
  const std::uint64_t limit = is_sequential
                                  ? pending_.front().end()
                                  : block_end(task.begin, by_huge_pages ? huge_page_bytes : budget_.block_bytes);
  for (;;) {
    const Segment& segment = pending_.front();
    task.end = segment.cut(limit);
    taken_ = task.end - segment.offset;
    if (taken_ < segment.size) return task;
    finish_segment();
    if (alone || pending_.empty()) return task;
    const Segment& following = pending_.front();
    if (following.is_written || following.way != Segment::Way::by_blocks || following.is_sequential()) return task;
  }
}

}  // namespace ferry::core
