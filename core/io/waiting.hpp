// Cancelling a read that waits for the network. Reads pass through plugins, so the way out goes with the thread.
#pragma once

#include <functional>
#include <utility>

namespace ferry::core {

/// While it lives, a read that waits on this thread calls `check` now and then, and fails with what that throws.
class WhileWaiting {
 public:
  explicit WhileWaiting(std::function<void()> check)
      : check_(std::move(check)), outer_(std::exchange(innermost(), this)) {}
  WhileWaiting(const WhileWaiting&) = delete;
  WhileWaiting& operator=(const WhileWaiting&) = delete;
  ~WhileWaiting() { innermost() = outer_; }

  static void poll() {
    for (const WhileWaiting* scope = innermost(); scope != nullptr; scope = scope->outer_) scope->check_();
  }

 private:
  static const WhileWaiting*& innermost() {
    thread_local const WhileWaiting* scope = nullptr;
    return scope;
  }

  std::function<void()> check_;
  const WhileWaiting* outer_;
};

}  // namespace ferry::core
