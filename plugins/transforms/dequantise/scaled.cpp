#include "scaled.hpp"

namespace ferry::dequantise {
namespace {

/// Some of a tensor's scales. All of a large model's would not fit the memory budget.
class ScaleWindow {
 public:
  ScaleWindow(const Source& scales, const Dtype& type)
      : scales_(scales), size_(type.block_bytes), read_(scale_reader_for(type)) {}

  /// `row` is the index of the first scale of the same row, which later rows of its block need again.
  float at(std::uint64_t row, std::uint64_t column) {
    if (!scales_) return 1;
    const std::uint64_t offset = (row + column) * size_;
    if (offset < begin_ || offset >= end_) {
      begin_ = column * size_ < bytes_.size() ? row * size_ : offset;
      end_ = std::min<std::uint64_t>(begin_ + bytes_.size(), scales_.size());
      scales_.read(begin_, bytes_.data(), end_ - begin_);
    }
    return read_(&bytes_[offset - begin_]);
  }

 private:
  Source scales_;
  std::size_t size_;
  ReadScale read_;
  std::array<std::uint8_t, 4096> bytes_{};
  std::uint64_t begin_ = 0;
  std::uint64_t end_ = 0;
};

}  // namespace

std::uint64_t Scaled::first_scale_of(std::uint64_t row) const {
  std::uint64_t index = 0;
  std::uint64_t stride = grid_.back().scale_count();
  for (auto axis = grid_.rbegin() + 1; axis != grid_.rend(); ++axis) {
    index += row % axis->length / axis->block * stride;
    row /= axis->length;
    stride *= axis->scale_count();
  }
  return index;
}

void Scaled::expand(std::uint64_t first, std::size_t count, std::byte* floats) const {
  const auto [length, block] = grid_.back();
  const auto codes = std::make_unique_for_overwrite<std::uint8_t[]>(count);
  codes_.read(first, codes.get(), count);
  ScaleWindow scales{scales_, scale_type_};
  for (std::size_t done = 0; done < count;) {
    const std::uint64_t row_scale = first_scale_of((first + done) / length);
    std::uint64_t column = (first + done) % length;
    const std::uint64_t end = std::min<std::uint64_t>(length, column + count - done);
    for (std::uint64_t scale = column / block; column < end; ++scale) {
      const std::size_t run = std::min(end, (scale + 1) * block) - column;
      expand_(&codes[done], run, scales.at(row_scale, scale), floats + done * sizeof(float));
      column += run;
      done += run;
    }
  }
}

}  // namespace ferry::dequantise
