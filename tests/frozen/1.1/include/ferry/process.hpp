// Living through fork(). A child gets a copy of every object, but none of the other threads, and it shares the parent's
// sockets and files. So it must not wait for the parent's threads or locks, talk on its connections, or clean up for
// it.
#pragma once

#include <pthread.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <new>
#include <utility>

namespace ferry {

/// Remembers the process that it was made in.
class HomeProcess {
 public:
  /// False in a child that was forked since. It makes no system call.
  bool is_current() const { return forks_ == fork_count(); }

 private:
  /// How many forks lie between this process and the first that asked.
  static std::uint64_t fork_count() {
    static std::atomic<std::uint64_t> count = 0;
    [[maybe_unused]] static const bool is_counting = [] {
      if (::pthread_atfork(nullptr, nullptr, [] { ++count; }) != 0) throw std::bad_alloc{};
      return true;
    }();
    return count.load(std::memory_order_relaxed);
  }

  std::uint64_t forks_ = fork_count();
};

/// A value that each process makes for itself when it first needs it. A child neither uses nor destroys its copy of the
/// parent's value, which another thread may have been halfway through changing. Thread-safe.
template <class Kept>
class PerProcess {
 public:
  PerProcess() = default;
  PerProcess(const PerProcess&) = delete;
  PerProcess& operator=(const PerProcess&) = delete;
  ~PerProcess() {
    if (Held* held = held_; held != nullptr && held->home.is_current()) delete held;
  }

  /// The arguments are for the value's constructor, if this process has no value yet.
  template <class... Arguments>
  Kept& get(const Arguments&... arguments) const {
    Held* held = held_;
    if (held != nullptr && held->home.is_current()) return held->value;
    auto made = std::make_unique<Held>(std::in_place, arguments...);
    const bool is_first = held_.compare_exchange_strong(held, made.get());
    return is_first ? made.release()->value : held->value;
  }

 private:
  struct Held {
    template <class... Arguments>
    explicit Held(std::in_place_t /*tag*/, const Arguments&... arguments) : value{arguments...} {}

    Kept value;
    HomeProcess home;
  };

  mutable std::atomic<Held*> held_ = nullptr;
};

}  // namespace ferry
