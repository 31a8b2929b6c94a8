// Where tensors wait until their places are known.
#pragma once

#include "io/sink.hpp"

namespace ferry::core {

/// Hands out room in a row of nameless files. Each is removed with its last range, so the disk space comes back while
/// the output is made. One file with holes punched in it would not do: ext4 writes a range to disk before it drops it.
class Spool {
 public:
  struct Range {
    std::shared_ptr<Sink> file;
    std::uint64_t offset = 0;
  };

  Range reserve(std::uint64_t size, const os::Path& folder);
  /// Says that ranges of this size were dropped.
  void release(std::uint64_t size) { released_ += size; }
  std::uint64_t waiting() const { return size_ - released_; }
  /// Of all ranges so far.
  std::uint64_t size() const { return size_; }

 private:
  std::weak_ptr<Sink> last_file_;
  std::uint64_t last_file_size_ = 0;
  std::uint64_t size_ = 0;
  std::uint64_t released_ = 0;
};

}  // namespace ferry::core
