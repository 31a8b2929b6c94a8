// Floats that several reads need, kept within a bound.
#pragma once

#include <atomic>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <tuple>

namespace ferry::lora {

/// Filled once, by whichever thread comes first.
class Slot {
 public:
  explicit Slot(std::size_t count) : values_(std::make_unique_for_overwrite<float[]>(count)), count_(count) {}

  std::span<const float> values() const { return {values_.get(), count_}; }

  /// If another thread is filling it, runs `meanwhile` and then waits. After a failure it is still to be filled.
  template <class Fill, class Meanwhile>
  void fill(const Fill& work, const Meanwhile& meanwhile) {
    if (is_filled_) return;
    std::unique_lock lock{mutex_, std::try_to_lock};
    if (!lock) {
      meanwhile();
      lock.lock();
    }
    if (!is_filled_) work(std::span{values_.get(), count_});
    is_filled_ = true;
  }

  template <class Fill>
  void fill(const Fill& work) {
    fill(work, [] {});
  }

  /// Counts bytes that were handed on, and returns how many have been.
  std::size_t serve(std::size_t bytes) { return served_ += bytes; }

 private:
  std::unique_ptr<float[]> values_;
  std::size_t count_;
  std::mutex mutex_;
  std::atomic<bool> is_filled_ = false;
  std::atomic<std::size_t> served_ = 0;
};

/// Safe from many threads. The slots that were asked for longest ago go first; those in use live on with their users.
class Cache {
 public:
  /// An owner, and two numbers of its choice.
  using Key = std::tuple<std::uintptr_t, std::uint64_t, std::uint64_t>;

  explicit Cache(std::size_t most_bytes) : most_bytes_(most_bytes) {}

  std::shared_ptr<Slot> slot(const Key& key, std::size_t count);
  void drop(const Key& key);
  void drop_all_of(std::uintptr_t owner);

 private:
  struct Entry {
    std::shared_ptr<Slot> slot;
    std::list<Key>::iterator use;
  };
  using Entries = std::map<Key, Entry>;

  Entries::iterator erase(Entries::iterator entry);

  std::mutex mutex_;
  Entries entries_;
  std::list<Key> uses_;
  std::size_t bytes_ = 0;
  std::size_t most_bytes_;
};

}  // namespace ferry::lora
