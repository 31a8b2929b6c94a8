// Memory that the library hands over.
#pragma once

#include <span>

#include "ferry/error.hpp"

namespace ferry {

/// Owns a tensor's memory, or a file saved to memory.
class Buffer {
 public:
  explicit Buffer(const ferry_buffer& buffer) : buffer_(buffer) {}
  Buffer(Buffer&& other) noexcept : buffer_(std::exchange(other.buffer_, {})) {}
  Buffer& operator=(Buffer&& other) noexcept {
    std::swap(buffer_, other.buffer_);
    return *this;
  }
  ~Buffer() {
    if (buffer_.release != nullptr) buffer_.release(buffer_.owner);
  }

  void* data() const { return buffer_.data; }
  std::uint64_t size() const { return buffer_.size; }
  /// For memory that the host can address.
  std::span<std::byte> bytes() const { return {static_cast<std::byte*>(buffer_.data), buffer_.size}; }
  std::string_view text() const { return {static_cast<const char*>(buffer_.data), buffer_.size}; }

 private:
  ferry_buffer buffer_;
};

}  // namespace ferry
