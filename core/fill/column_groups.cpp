#include "fill/column_groups.hpp"

#include <cmath>

#include "fill/gather.hpp"
#include "kernels/fix_up.hpp"

namespace ferry::core {
namespace {

using View = ColumnGroup::View;

// A view with longer runs than this is read well enough alone, and so is one that a single short read covers.
constexpr std::uint64_t longest_grouped_run = 1 << 10;
constexpr std::uint64_t least_grouped_span = 8 << 10;
// A short write costs about as much as this many short reads.
constexpr double reads_per_write = 8;

const Chunk& chunk_of(const View& view) { return view.segment->tensor->chunks.front(); }

/// Where a view's rows are put together before they are written. The rest of the tile is for the band.
std::uint64_t staging_bytes_of(const Budget& budget) { return std::min(budget.block_bytes, budget.tile_bytes / 4); }
std::uint64_t band_bytes_of(const Budget& budget) { return budget.tile_bytes - staging_bytes_of(budget); }

/// From the stored bytes of a tensor of one strided chunk to its dense ones.
std::vector<Axis> axes_of(const Tensor& tensor) {
  const std::uint64_t element = tensor.stored_dtype.block_bytes;
  const Shape shape = tensor.in_blocks(tensor.shape);
  const Shape dense = dense_strides(shape);
  std::vector<Axis> axes;
  axes.reserve(shape.size());
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    axes.push_back({shape[axis], tensor.chunks.front().strides[axis] * element, dense[axis] * element});
  return simplified(std::move(axes));
}

std::optional<View> as_narrow_view(Sink* sink, Segment& segment, std::size_t ordinal, const Budget& budget) {
  if (segment.tensor == nullptr || segment.is_written || segment.size == 0) return std::nullopt;
  const Tensor& tensor = *segment.tensor;
  if (tensor.chunks.size() != 1 || tensor.chunks.front().strides.empty()) return std::nullopt;
  const std::vector<Axis> axes = axes_of(tensor);
  if (axes.empty()) return std::nullopt;
  const Axis& rows = axes.front();
  const std::uint64_t element = tensor.stored_dtype.block_bytes;
  const std::uint64_t run = axes.back().in_step == element ? axes.back().extent * element : element;
  std::uint64_t width = element;
  for (const Axis& axis : std::span{axes}.subspan(1)) width += (axis.extent - 1) * axis.in_step;
  const bool gains = run <= longest_grouped_run && width < rows.in_step &&
                     (rows.extent - 1) * rows.in_step + width >= least_grouped_span;
  const bool fits = width <= band_bytes_of(budget) / 4 && rows.out_step <= staging_bytes_of(budget);
  if (!gains || !fits) return std::nullopt;
  return View{sink, &segment, ordinal, rows.in_step, width, rows.extent};
}

/// A wider group has fewer reads, but also fewer rows in a band, and so more writes. This width balances the two.
std::uint64_t widest_group_from(const View& first, const Budget& budget) {
  const std::uint64_t band_bytes = band_bytes_of(budget);
  // Each group would decode a sequential source from its start again.
  if (chunk_of(first).source->is_sequential()) return band_bytes / 2;
  const auto balanced = std::uint64_t(std::sqrt(double(band_bytes) * double(first.width) / reads_per_write));
  return std::min(std::max({balanced, 2 * first.width, budget.block_bytes / first.row_count}), band_bytes / 2);
}

/// The views have one source and pitch, overlap in it, and are sorted by their offsets.
void group_overlapping(std::span<View> views, const Budget& budget, std::vector<ColumnGroup>& groups) {
  const std::uint64_t start = chunk_of(views.front()).byte_offset;
  for (View& view : views) {
    view.first_row = (chunk_of(view).byte_offset - start) / view.pitch;
    view.column = (chunk_of(view).byte_offset - start) % view.pitch;
  }
  std::stable_sort(views.begin(), views.end(),
                   [](const View& one, const View& other) { return one.column < other.column; });
  while (!views.empty()) {
    const std::uint64_t limit = views.front().column + widest_group_from(views.front(), budget);
    const auto end = std::find_if(views.begin() + 1, views.end(),
                                  [limit](const View& view) { return view.column + view.width > limit; });
    const std::span<View> together{views.begin(), end};
    views = views.subspan(together.size());
    if (together.size() == 1) continue;
    groups.emplace_back(together, budget);
    for (const View& view : together) view.segment->way = Segment::Way::with_group;
  }
}

}  // namespace

ColumnGroup::ColumnGroup(std::span<const View> views, const Budget& budget)
    : views_(views.begin(), views.end()), source_(chunk_of(views.front()).source), pitch_(views.front().pitch) {
  const View& leftmost = views.front();
  std::uint64_t top = UINT64_MAX;
  for (const View& view : views) top = std::min(top, view.first_row);
  corner_ = chunk_of(leftmost).byte_offset - (leftmost.first_row - top) * pitch_;
  std::uint64_t least_row_bytes = UINT64_MAX;
  std::uint64_t most_row_bytes = 0;
  for (View& view : views_) {
    view.first_row -= top;
    view.column -= leftmost.column;
    width_ = std::max(width_, view.column + view.width);
    row_count_ = std::max(row_count_, view.first_row + view.row_count);
    byte_size_ += view.segment->size;
    const std::uint64_t row_bytes = axes_of(*view.segment->tensor).front().out_step;
    least_row_bytes = std::min(least_row_bytes, row_bytes);
    most_row_bytes = std::max(most_row_bytes, row_bytes);
  }
  std::sort(views_.begin(), views_.end(),
            [](const View& one, const View& other) { return one.ordinal < other.ordinal; });

  // Short rows are read in one go, with what lies between them.
  const bool reads_gaps = width_ <= pitch_ && pitch_ <= std::min(2 * longest_grouped_run, band_bytes_of(budget));
  band_pitch_ = reads_gaps ? pitch_ : spread_pitch(width_);
  // Once each write has a block, more rows would only push the band out of the processor's cache.
  band_rows_ = std::min({band_bytes_of(budget) / band_pitch_, budget.block_bytes / least_row_bytes, row_count_});
  staging_bytes_ = std::min(staging_bytes_of(budget), band_rows_ * most_row_bytes);
}

// Views may end in different rows, so the last rows of the group may reach past the end of the source.
void ColumnGroup::read_rows(std::uint64_t begin, std::uint64_t end, std::byte* out) const {
  const auto read = [&](std::uint64_t row, std::uint64_t size) {
    const std::uint64_t offset = corner_ + row * pitch_;
    source_->read(offset, {out + (row - begin) * band_pitch_, std::min(size, source_->size() - offset)});
  };
  if (band_pitch_ == pitch_) return read(begin, (end - begin - 1) * pitch_ + width_);
  for (std::uint64_t row = begin; row < end; ++row) read(row, width_);
}

void ColumnGroup::read_band(std::uint64_t band, Bytes memory, const Deliver& deliver) const {
  const std::uint64_t begin = band * band_rows_;
  const std::uint64_t end = std::min(begin + band_rows_, row_count_);
  within_tensor(first_tensor().name, [&] { read_rows(begin, end, memory.data()); });
  for (const View& view : views_) {
    const Tensor& tensor = *view.segment->tensor;
    std::vector<Axis> axes = axes_of(tensor);
    Axis& rows = axes.front();
    rows.in_step = band_pitch_;
    const std::uint64_t last = std::min(end, view.first_row + view.row_count);
    for (std::uint64_t row = std::max(begin, view.first_row); row < last; row += rows.extent) {
      rows.extent = std::min(last - row, staging_bytes_ / rows.out_step);
      const Bytes dense = memory.subspan(band_rows_ * band_pitch_, rows.extent * rows.out_step);
      const std::uint64_t element = tensor.stored_dtype.block_bytes;
      strided_copy(axes, element, &memory[(row - begin) * band_pitch_ + view.column], dense.data());
      fix_up(tensor.stored_dtype, chunk_of(view).flags, dense);
      deliver(view, (row - view.first_row) * rows.out_step / element, dense);
    }
  }
}

std::vector<ColumnGroup> group_columns(std::span<const Target> targets, const Budget& budget) {
  std::vector<View> views;
  std::size_t ordinal = 0;
  for (const Target& target : targets) {
    for (Segment& segment : target.segments) {
      if (const auto view = as_narrow_view(target.sink, segment, ordinal++, budget)) views.push_back(*view);
    }
  }
  const auto storage_of = [](const View& view) {
    return std::pair{reinterpret_cast<std::uintptr_t>(chunk_of(view).source), view.pitch};
  };
  std::stable_sort(views.begin(), views.end(), [&](const View& one, const View& other) {
    return std::pair{storage_of(one), chunk_of(one).byte_offset} <
           std::pair{storage_of(other), chunk_of(other).byte_offset};
  });

  std::vector<ColumnGroup> groups;
  for (auto first = views.begin(), next = first; first != views.end(); first = next) {
    std::uint64_t reach = chunk_of(*first).byte_offset;
    for (; next != views.end() && storage_of(*next) == storage_of(*first) && chunk_of(*next).byte_offset <= reach;
         ++next)
      reach = std::max(reach, chunk_of(*next).byte_offset + (next->row_count - 1) * next->pitch);
    group_overlapping({first, next}, budget, groups);
  }
  // Addresses differ among the processes that share a save, and this order does not.
  std::sort(groups.begin(), groups.end(),
            [](const ColumnGroup& one, const ColumnGroup& other) { return one.ordinal() < other.ordinal(); });
  return groups;
}

}  // namespace ferry::core
