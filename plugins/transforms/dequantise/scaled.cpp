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

void Scaled::compute(const Tile& tile, std::span<std::byte> out, std::span<std::byte> scratch) const {
  const auto [length, block] = grid_.back();
  const std::uint64_t first = tile.first;
  const std::size_t count = tile.count;
  const std::span<std::uint8_t> codes = as_span<std::uint8_t>(scratch);
  codes_.read(first, codes.data(), count);
  ScaleWindow scales{scales_, scale_type_};
  for (std::size_t done = 0; done < count;) {
    const std::uint64_t row_scale = first_scale_of((first + done) / length);
    std::uint64_t column = (first + done) % length;
    const std::uint64_t end = std::min<std::uint64_t>(length, column + count - done);
    for (std::uint64_t scale = column / block; column < end; ++scale) {
      const std::size_t run = std::min(end, (scale + 1) * block) - column;
      expand_(&codes[done], run, scales.at(row_scale, scale), &out[done * sizeof(float)]);
      column += run;
      done += run;
    }
  }
}

}  // namespace ferry::dequantise
