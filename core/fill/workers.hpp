// Threads for one job, with its progress and cancellation.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <thread>

#include "context/context.hpp"

namespace ferry::core {

/// This process's place among those that divide one job.
struct Share {
  std::uint32_t rank = 0;
  std::uint32_t rank_count = 1;
};

class Workers {
 public:
  /// Returns false to cancel. Only ever called on the thread that made the workers.
  using Report = std::function<bool(std::uint64_t done_bytes, std::uint64_t total_bytes)>;

  explicit Workers(const Budget& budget, Report report = {}) : budget_(budget), report_(std::move(report)) {}

  const Budget& budget() const { return budget_; }

  /// Runs `work` on at most that many threads, this one among them, and rethrows the first failure.
  void run(std::uint64_t most_threads, const std::function<void()>& work);
  /// Shares out the indices below `count`, in ascending order.
  void for_each(std::size_t count, const std::function<void(std::size_t)>& work);

  void expect(std::uint64_t bytes) { total_ += bytes; }
  /// Counts progress. Throws if the job was cancelled or another thread failed.
  void advance(std::uint64_t bytes);
  /// Reports at once, and throws if that cancels the job.
  void report_now();
  void report_if_due();

 private:
  const Budget& budget_;
  Report report_;
  std::thread::id owner_ = std::this_thread::get_id();
  std::chrono::steady_clock::time_point next_report_{};
  std::uint64_t total_ = 0;
  std::atomic<std::uint64_t> done_ = 0;
  std::atomic<bool> stopped_ = false;
};

}  // namespace ferry::core
