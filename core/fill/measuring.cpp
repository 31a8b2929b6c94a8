#include "fill/measuring.hpp"

#include "io/waiting.hpp"

namespace ferry::core {

Measuring::Measuring(const ferry_tiled& tiled)
    : tiled_(tiled),
      tiles_per_pass_(tiled.pass_count == 0 || tiled.element_count == 0
                          ? 0
                          : (tiled.element_count - 1) / tiled.pass_tile_elements + 1),
      step_count_(checked_mul(tiles_per_pass_, tiled.pass_count)) {}

void Measuring::finish() {
  if (combined_ == step_count_) return;
  Scratch partial;
  Scratch scratch;
  std::unique_lock lock{mutex_};
  while (combined_ < step_count_) {
    if (failure_) std::rethrow_exception(failure_);
    // A pass may use the result of the one before, so it starts only when that one has ended.
    if (next_step_ / tiles_per_pass_ == combined_ / tiles_per_pass_) {
      take_step(lock, partial, scratch);
    } else {
      wait_for_others(lock);
    }
  }
}

ferry_tile Measuring::tile_of(std::uint64_t step, Scratch& partial, Scratch& scratch) const {
  const std::uint64_t first = step % tiles_per_pass_ * tiled_.pass_tile_elements;
  const Bytes out = partial.get(tiled_.partial_bytes);
  std::fill(out.begin(), out.end(), std::byte{0});
  return {sizeof(ferry_tile),
          std::uint32_t(step / tiles_per_pass_),
          first,
          std::min(tiled_.pass_tile_elements, tiled_.element_count - first),
          out.data(),
          out.size(),
          scratch.get(tiled_.pass_scratch_bytes).data(),
          tiled_.pass_scratch_bytes};
}

void Measuring::take_step(std::unique_lock<std::mutex>& lock, Scratch& partial, Scratch& scratch) {
  const std::uint64_t step = next_step_++;
  const std::uint64_t restarts = restarts_;
  bool is_combining = false;
  try {
    lock.unlock();
    WhileWaiting::poll();
    const ferry_tile tile = tile_of(step, partial, scratch);
    check(tiled_.measure(tiled_.self, &tile));
    lock.lock();
    while (restarts == restarts_ && combined_ != step) wait_for_others(lock);
    if (restarts != restarts_) return;
    is_combining = true;
    check(tiled_.combine(tiled_.self, &tile));
    ++combined_;
    changed_.notify_all();
  } catch (...) {
    // This tile will not come, so those who hold later ones must not wait for it. They start again from the last one
    // that was combined, and either meet the same error or, if only this thread's job was cancelled, carry on.
    if (!lock) lock.lock();
    if (is_combining) failure_ = std::current_exception();
    ++restarts_;
    next_step_ = combined_;
    changed_.notify_all();
    throw;
  }
}

void Measuring::wait_for_others(std::unique_lock<std::mutex>& lock) {
  constexpr std::chrono::milliseconds poll_interval{50};
  if (changed_.wait_for(lock, poll_interval) == std::cv_status::no_timeout) return;
  lock.unlock();
  WhileWaiting::poll();
  lock.lock();
}

}  // namespace ferry::core
