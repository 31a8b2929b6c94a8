// The progress bar, and stopping cleanly on a signal.
#pragma once

#include <chrono>
#include <cstdint>

namespace ferry::cli {

/// Draws on standard error if that is a terminal, and erases itself when dropped.
class ProgressBar {
 public:
  explicit ProgressBar(bool wanted);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  void update(std::uint64_t done, std::uint64_t total) const;
  /// For work that has nothing to clean up, and so is never cancelled.
  auto listener() const {
    return [this](std::uint64_t done, std::uint64_t total) {
      update(done, total);
      return true;
    };
  }

 private:
  bool is_shown_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// While it lives, a signal that would end the process waits, so that a conversion can clean up first.
/// Dropping it lets that signal through.
class DeferredSignals {
 public:
  DeferredSignals();
  DeferredSignals(const DeferredSignals&) = delete;
  DeferredSignals& operator=(const DeferredSignals&) = delete;
  ~DeferredSignals();

  static bool any_waiting();
};

}  // namespace ferry::cli
