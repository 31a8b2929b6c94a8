// Computing a matrix row by row, where several of its rows come of one stored row.
#pragma once

#include "ferry/tiled.hpp"

namespace ferry::dequantise {

/// Calls `visit(row, column, values)` for each part of `out` that lies in one row.
template <class Number, class Visit>
void for_each_row(const Tile& tile, std::uint64_t columns, std::span<Number> out, const Visit& visit) {
  while (!out.empty()) {
    const std::uint64_t element = tile.first + tile.count - out.size();
    const std::size_t count = std::min<std::uint64_t>(out.size(), columns - element % columns);
    visit(element / columns, element % columns, out.first(count));
    out = out.subspan(count);
  }
}

/// The part of a stored row that was read last.
template <class Number>
class HeldRow {
 public:
  HeldRow(Source source, std::size_t longest)
      : source_(source), numbers_(std::make_unique_for_overwrite<Number[]>(longest)) {}

  /// Holds at least `count` numbers from index `first` on. Returns whether they had to be read.
  bool move_to(std::uint64_t first, std::size_t count) {
    if (first == first_ && count <= count_) return false;
    source_.read(first * sizeof(Number), numbers_.get(), count * sizeof(Number));
    first_ = first;
    count_ = count;
    return true;
  }

  const Number* data() const { return numbers_.get(); }

 private:
  Source source_;
  std::unique_ptr<Number[]> numbers_;
  std::uint64_t first_ = 0;
  std::size_t count_ = 0;
};

}  // namespace ferry::dequantise
