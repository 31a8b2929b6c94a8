// Parsing a header from front to back.
#pragma once

#include "ferry/source.hpp"

namespace ferry {

/// Buffered, bounds-checked reading. Each read names what it wants, for the error if the file ends first.
class Cursor {
 public:
  explicit Cursor(Source source, std::uint64_t position = 0) : source_(source), size_(source.size()) {
    skip(position, "the header");
  }

  const Source& source() const { return source_; }
  std::uint64_t position() const { return position_; }
  std::uint64_t remaining() const { return size_ - position_; }

  void skip(std::uint64_t count, std::string_view what) {
    if (count > remaining()) source_.require(position_, count, what);
    position_ += count;
  }

  /// The view is valid until the next read.
  std::string_view read(std::uint64_t count, std::string_view what) {
    const std::uint64_t start = position_;
    skip(count, what);
    if (position_ > buffer_start_ + buffer_.size()) refill(start, count);
    return std::string_view{buffer_}.substr(start - buffer_start_, count);
  }

  template <class Number>
  Number read_le(std::string_view what) {
    return load_le<Number>(read(sizeof(Number), what).data());
  }

 private:
  // Keeps what is already buffered, so that the source is never read backwards: that is dear for a decoder.
  void refill(std::uint64_t start, std::uint64_t count) {
    buffer_.erase(0, std::min<std::uint64_t>(start - buffer_start_, buffer_.size()));
    buffer_start_ = start;
    const std::size_t kept = buffer_.size();
    buffer_.resize(std::max(count, std::min(read_ahead_, size_ - start)));
    try {
      source_.read(start + kept, buffer_.data() + kept, buffer_.size() - kept);
    } catch (...) {
      // A caller that reads on must not take the unread room for the file's bytes.
      buffer_.resize(kept);
      throw;
    }
    read_ahead_ = kept == 0 && start != next_start_ ? least_read_ahead : std::min(read_ahead_ * 2, most_read_ahead);
    next_start_ = start + buffer_.size();
  }

  static constexpr std::uint64_t least_read_ahead = 512;
  static constexpr std::uint64_t most_read_ahead = 64 << 10;

  Source source_;
  std::uint64_t size_;
  std::uint64_t position_ = 0;
  std::string buffer_;
  std::uint64_t buffer_start_ = 0;
  std::uint64_t next_start_ = 0;
  std::uint64_t read_ahead_ = least_read_ahead;
};

}  // namespace ferry
