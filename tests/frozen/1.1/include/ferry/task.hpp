// Saving in the background.
#pragma once

#include <functional>

#include "ferry/error.hpp"
#include "ferry/save.h"

namespace ferry {

/// Work on a thread of its own. Dropping it cancels what is not done yet.
class Task {
 public:
  /// `conclude` runs after a wait that succeeds. What it holds lives as long as the work.
  Task(ferry_task* handle, std::function<void()> conclude)
      : conclude_(std::move(conclude)), owner_(handle, ferry_task_release) {}
  Task(Task&&) = default;
  Task& operator=(Task&&) = delete;
  ~Task() = default;

  /// Whether it has ended by then.
  bool wait_for(std::uint64_t milliseconds) const { return ferry_task_wait_for(owner_.get(), milliseconds) != 0; }
  void cancel() const { ferry_task_cancel(owner_.get()); }

  /// Throws what the work failed with.
  ferry_save_result wait() const {
    auto result = sized<ferry_save_result>();
    check(ferry_task_wait(owner_.get(), &result));
    conclude_();
    return result;
  }

 private:
  std::function<void()> conclude_;
  std::unique_ptr<ferry_task, void (*)(ferry_task*)> owner_;
};

}  // namespace ferry
