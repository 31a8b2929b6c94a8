// Noticing that an open file is written to, so that no result mixes two versions of it.
#pragma once

#include <array>
#include <mutex>
#include <vector>

#include "ferry/process.hpp"
#include "io/source.hpp"
#include "os/file.hpp"

namespace ferry::core {

/// Throws the error for a file that is no longer what it was. `label` is its name as messages show it.
[[noreturn]] void fail_as_changed(const std::string& label);

/// A file has changed if its size or modification time has. A program can set that time back, as `cp -p` does, but not
/// the time of the last status change. That one also moves with a chmod, a link or a rename, so when it alone has
/// moved, samples of what was read earlier are read again and decide. Thread-safe.
class ChangeWatch : public std::enable_shared_from_this<ChangeWatch> {
 public:
  /// `status` is the file's, from before anything was read.
  ChangeWatch(const os::File& file, const os::Status& status, std::string label);

  /// Call it after each read. It fails if the file has changed, at once or when this thread's DeferredChecks end.
  /// `open` returns the file as a shared pointer, and is called only if that is needed.
  template <class Open>
  void after_read(std::uint64_t offset, ConstBytes bytes, const Open& open);

  void require_unchanged(const os::File& file);
  /// Takes the file's present status as the right one, after this process has appended to it.
  void accept_append(const os::File& file);
  /// Stops the checks after reads, for a file that the program asked to write to through a mapping.
  void allow_writes() { allows_writes_ = true; }
  bool allows_writes() const { return allows_writes_; }

 private:
  struct Sample {
    std::uint64_t offset;
    std::uint32_t size;
    std::uint32_t crc32;
  };
  static constexpr std::size_t stretch_count = 256;

  void sample_if_first_in_stretch(std::uint64_t offset, ConstBytes bytes);
  bool samples_hold(const os::File& file) const;

  const std::string label_;
  const std::uint64_t stretch_bytes_;
  std::array<std::atomic<bool>, stretch_count> is_sampled_{};
  std::atomic<bool> allows_writes_ = false;
  PerProcess<std::mutex> mutex_;  // For all that follows.
  os::Status expected_;
  std::vector<Sample> samples_;
  bool has_changed_ = false;
};

/// While it lives, this thread's reads of a few files share one check for each, so that a small read stays one system
/// call.
class DeferredChecks {
 public:
  DeferredChecks() : outer_(std::exchange(current(), this)) {}
  DeferredChecks(const DeferredChecks&) = delete;
  DeferredChecks& operator=(const DeferredChecks&) = delete;
  ~DeferredChecks() { current() = outer_; }

  /// Makes the checks that are still owed. Call it before what was read is handed on.
  void settle();

  /// While it lives, each read is checked at once again. For code that keeps what it reads for later calls.
  class Suspended {
   public:
    Suspended() : outer_(std::exchange(current(), nullptr)) {}
    Suspended(const Suspended&) = delete;
    Suspended& operator=(const Suspended&) = delete;
    ~Suspended() { current() = outer_; }

   private:
    DeferredChecks* outer_;
  };

 private:
  friend ChangeWatch;
  static DeferredChecks*& current() {
    thread_local DeferredChecks* innermost = nullptr;
    return innermost;
  }

  struct Owed {
    std::shared_ptr<ChangeWatch> watch;
    std::shared_ptr<const os::File> file;
  };
  // Enough for the models of most merges, which are read in turns. Each keeps its file open.
  static constexpr std::size_t most_owed = 6;

  DeferredChecks* outer_;
  std::vector<Owed> owed_;
};

template <class Open>
void ChangeWatch::after_read(std::uint64_t offset, ConstBytes bytes, const Open& open) {
  if (allows_writes_) return;
  sample_if_first_in_stretch(offset, bytes);
  DeferredChecks* deferred = DeferredChecks::current();
  if (deferred == nullptr) return require_unchanged(*open());
  for (const DeferredChecks::Owed& owed : deferred->owed_) {
    if (owed.watch.get() == this) return;
  }
  if (deferred->owed_.size() == DeferredChecks::most_owed) deferred->settle();
  deferred->owed_.push_back({shared_from_this(), open()});
}

}  // namespace ferry::core
