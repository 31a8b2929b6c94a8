// The passes that a tiled source makes over all its elements before it can compute any.
#pragma once

#include <condition_variable>
#include <exception>
#include <mutex>

#include "ferry/host.h"
#include "fill/tensor_reader.hpp"

namespace ferry::core {

/// Every thread that needs the result joins in: each measures the next free tile, and then waits for its turn to have
/// it combined. So the result is the same at any thread count, and only one partial result exists for each thread.
class Measuring {
 public:
  /// `tiled` must outlive it.
  explicit Measuring(const ferry_tiled& tiled);

  /// Returns once all passes have ended. After a failure, a later call goes on from the last tile that was combined.
  void finish();

 private:
  /// Steps count the tiles of all passes together.
  ferry_tile tile_of(std::uint64_t step, Scratch& partial, Scratch& scratch) const;
  void take_step(std::unique_lock<std::mutex>& lock, Scratch& partial, Scratch& scratch);
  void wait_for_others(std::unique_lock<std::mutex>& lock);

  const ferry_tiled& tiled_;
  std::uint64_t tiles_per_pass_;
  std::uint64_t step_count_;
  std::atomic<std::uint64_t> combined_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::uint64_t next_step_ = 0;
  std::uint64_t restarts_ = 0;
  std::exception_ptr failure_;  // Of `combine`, which may have left the plugin's state half changed.
};

}  // namespace ferry::core
