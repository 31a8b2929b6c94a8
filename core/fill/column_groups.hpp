// Reading many narrow views of one storage together, such as the columns that `matrix.unbind(1)` gives.
//
// Alone, each view would take a read for every few bytes. Views that lie side by side form a group instead. A band of
// the group's rows is read once, and every view takes its part from that:
//
//              group 0     group 1
//            a b c d e f | g h i j k l      With 16 MiB for a band, F32 columns go in groups of 724: each read has
//   band 0   a b c d e f | g h i j k l      2.8 KiB, a band has about 5,600 rows, and so each write has 22 KiB.
//            ------------+------------
//   band 1   a b c d e f | g h i j k l
#pragma once

#include <functional>

#include "context/context.hpp"
#include "fill/segment.hpp"

namespace ferry::core {

class ColumnGroup {
 public:
  /// A view whose first axis steps through the rows of the storage.
  struct View {
    Sink* sink;
    Segment* segment;
    std::size_t ordinal;  ///< Of the segment, among those of all targets.
    std::uint64_t pitch;  ///< From one row to the next, in bytes.
    std::uint64_t width;  ///< From a row's first byte to its last, gaps included.
    std::uint64_t row_count;
    std::uint64_t first_row = 0;  ///< Among the rows of the views that it overlaps.
    std::uint64_t column = 0;     ///< In bytes.
  };
  /// Receives stored bytes of a view, and the index of their first block.
  using Deliver = std::function<void(const View& view, std::uint64_t first, ConstBytes stored)>;

  /// The views are sorted by column.
  ColumnGroup(std::span<const View> views, const Budget& budget);

  /// Of the segment that comes first in the outputs.
  std::size_t ordinal() const { return views_.front().ordinal; }
  const Tensor& first_tensor() const { return *views_.front().segment->tensor; }
  std::uint64_t band_count() const { return (row_count_ + band_rows_ - 1) / band_rows_; }
  /// Of all its views, as written.
  std::uint64_t byte_size() const { return byte_size_; }
  /// What `read_band` needs; at most a tile.
  std::size_t memory_bytes() const { return band_rows_ * band_pitch_ + staging_bytes_; }

  void read_band(std::uint64_t band, Bytes memory, const Deliver& deliver) const;

 private:
  void read_rows(std::uint64_t begin, std::uint64_t end, std::byte* out) const;

  std::vector<View> views_;  // In the order of the outputs. Rows and columns count from the group's corner.
  const Source* source_;
  std::uint64_t corner_;  // In the source.
  std::uint64_t pitch_;
  std::uint64_t width_ = 0;
  std::uint64_t row_count_ = 0;
  std::uint64_t byte_size_ = 0;
  std::uint64_t band_pitch_;  // Of the rows in memory.
  std::uint64_t band_rows_;
  std::uint64_t staging_bytes_;
};

/// Groups the unwritten segments that gain by it, and sets their `way`. The groups come in the order of their ordinals.
std::vector<ColumnGroup> group_columns(std::span<const Target> targets, const Budget& budget);

}  // namespace ferry::core
