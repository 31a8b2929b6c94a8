// A tensor for a reader that takes it in small pieces.
#pragma once

#include <mutex>

#include "fill/tensor_reader.hpp"

namespace ferry::core {

/// Holds one stretch of another source, since a small piece of a transposed tensor would be gathered in crumbs.
class StretchSource final : public Source {
 public:
  StretchSource(std::unique_ptr<Source> whole, std::uint64_t stretch_bytes)
      : Source(whole->arena(), whole->size()), whole_(std::move(whole)), stretch_bytes_(stretch_bytes) {}

  void expect(std::uint64_t offset, std::uint64_t count) const override { whole_->expect(offset, count); }

 private:
  void read_within_bounds(std::uint64_t offset, Bytes buffer) const override {
    const std::lock_guard lock{mutex_};
    while (!buffer.empty()) {
      if (offset < start_ || offset - start_ >= held_.size()) {
        held_ = {};
        const Bytes room = scratch_.get(std::min(stretch_bytes_, size() - offset));
        whole_->read(offset, room);
        start_ = offset;
        held_ = room;
      }
      const std::size_t count = std::min<std::uint64_t>(buffer.size(), start_ + held_.size() - offset);
      std::memcpy(buffer.data(), held_.data() + (offset - start_), count);
      buffer = buffer.subspan(count);
      offset += count;
    }
  }

  std::unique_ptr<Source> whole_;
  std::uint64_t stretch_bytes_;
  mutable std::mutex mutex_;
  mutable Scratch scratch_;
  mutable std::uint64_t start_ = 0;
  mutable Bytes held_;
};

}  // namespace ferry::core
