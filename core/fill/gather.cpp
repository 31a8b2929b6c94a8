#include "fill/gather.hpp"

#include <bit>

#include "kernels/fix_up.hpp"

namespace ferry::core {
namespace {

// Copying this many unwanted bytes costs about as much as one more system call.
constexpr std::uint64_t cheap_gap_bytes = 8 << 10;
// But they may have to come from a disk, so beyond this many they must be in proportion to the wanted ones.
constexpr std::uint64_t small_gap_bytes = 2 << 10;
// Fewer bytes than this along the output's last axis would leave cache lines half written.
constexpr std::uint64_t cache_line_bytes = 64;
// Each piece that a claim is shown costs about as much as the CRC of several times this many bytes.
constexpr std::uint64_t least_shown_bytes = 2 << 10;

/// How many stored rows it takes to fill a cache line of their transpose.
std::uint64_t rows_for_a_line(const Dtype& type) {
  return std::max<std::uint64_t>(cache_line_bytes / type.block_bytes, 1);
}

std::uint64_t widest_gap_after(std::uint64_t run_bytes) {
  return std::clamp(3 * std::min(run_bytes, cheap_gap_bytes), small_gap_bytes, cheap_gap_bytes);
}

class Gatherer {
 public:
  Gatherer(const Chunk& chunk, const Dtype& type, Bytes scratch, const Verifier::Claim& claim)
      : chunk_(chunk), type_(type), element_(type.block_bytes), scratch_(scratch), claim_(claim) {}

  /// The axes are sorted by descending in_step.
  void run(std::vector<Axis>& axes, std::uint64_t offset, std::byte* out) {
    // The last axes make up a run, which one read covers, gaps included. The others take a read for each index.
    std::size_t outer = axes.size();
    std::uint64_t run_bytes = element_;
    for (; outer > 0 &&
           (axes[outer - 1].extent == 1 || axes[outer - 1].in_step <= run_bytes + widest_gap_after(run_bytes));
         --outer) {
      run_bytes += (axes[outer - 1].extent - 1) * axes[outer - 1].in_step;
    }
    std::uint64_t runs = 1;
    for (const Axis& axis : std::span{axes}.first(outer)) runs *= axis.extent;
    const std::uint64_t pitch = runs == 1 ? run_bytes : spread_pitch(run_bytes);
    if (pitch <= scratch_.size() / runs) return read_runs(axes, outer, run_bytes, pitch, offset, out);

    Axis& halved = axis_to_halve(axes, outer);
    const Axis whole = halved;
    // A round number of elements keeps the second half on a cache line of the output.
    const std::uint64_t round = std::min(std::bit_floor(whole.extent / 2), cache_line_bytes);
    const std::uint64_t first = whole.extent / 2 / round * round;
    halved.extent = first;
    run(axes, offset, out);
    halved.extent = whole.extent - first;
    run(axes, offset + first * whole.in_step, out + first * whole.out_step);
    halved = whole;
  }

  void read(std::uint64_t offset, Bytes into) const {
    chunk_.source->read(offset, into);
    claim_.show(offset - chunk_.byte_offset, into);
    fix_up(type_, chunk_.flags, into);
  }

 private:
  Axis& axis_to_halve(std::vector<Axis>& axes, std::size_t outer) const {
    Axis* last_resort = nullptr;
    for (Axis& axis : axes) {
      if (axis.extent == 1 || axis.in_step == 0) continue;
      // Within a run, halving the axes after this one would only widen the gaps that are read.
      const bool is_in_run = &axis >= axes.data() + outer;
      if (is_in_run || axis.out_step != element_ || axis.extent * element_ > cache_line_bytes) return axis;
      last_resort = &axis;
    }
    if (last_resort == nullptr) throw Error(Errc::internal, "one element does not fit in the memory budget");
    return *last_resort;
  }

  void read_runs(const std::vector<Axis>& axes, std::size_t outer, std::uint64_t run_bytes, std::uint64_t pitch,
                 std::uint64_t offset, std::byte* out) const {
    std::vector<Axis> packing(axes.begin(), axes.begin() + std::ptrdiff_t(outer));
    std::vector<Axis> unpacking = axes;
    for (std::size_t axis = outer; axis-- > 0; pitch *= axes[axis].extent) {
      packing[axis].out_step = unpacking[axis].in_step = pitch;
    }
    for_each_index(packing, offset, 0,
                   [&](std::uint64_t from, std::uint64_t to) { read(from, scratch_.subspan(to, run_bytes)); });
    strided_copy(std::move(unpacking), element_, scratch_.data(), out);
  }

  const Chunk& chunk_;
  const Dtype& type_;
  std::uint64_t element_;
  Bytes scratch_;
  const Verifier::Claim& claim_;
};

}  // namespace

void gather(const Chunk& chunk, const Dtype& type, std::vector<Axis> axes, std::uint64_t offset, std::byte* out,
            Bytes scratch, const Verifier::Claim& claim) {
  Gatherer gatherer{chunk, type, scratch, claim};
  axes = simplified(std::move(axes));
  const bool rows_are_whole =
      !axes.empty() && axes.back().in_step == type.block_bytes && axes.back().out_step == type.block_bytes;
  if (const std::uint64_t row_bytes = rows_are_whole ? axes.back().extent * type.block_bytes : 0;
      rows_are_whole && (axes.size() == 1 || row_bytes >= 2 * cheap_gap_bytes)) {
    axes.pop_back();
    return for_each_index(axes, offset, 0, [&](std::uint64_t from, std::uint64_t to) {
      gatherer.read(from, {out + to, row_bytes});
    });
  }
  std::stable_sort(axes.begin(), axes.end(),
                   [](const Axis& one, const Axis& other) { return one.in_step > other.in_step; });
  gatherer.run(axes, offset, out);
}

bool can_show_transposed(const Tensor& tensor, const Chunk& chunk, std::size_t scratch_bytes) {
  Shape stored_extent = tensor.block_box(chunk).extent;
  if (stored_extent.size() < 2) return false;
  std::swap(stored_extent.back(), stored_extent[stored_extent.size() - 2]);
  Shape strides = dense_strides(stored_extent);
  std::swap(strides.back(), strides[strides.size() - 2]);
  const Dtype& type = tensor.stored_dtype;
  const std::uint64_t wanted = std::min(stored_extent.back() * type.block_bytes, least_shown_bytes) + type.block_bytes;
  return chunk.strides == strides && wanted + 2 * cache_line_bytes <= scratch_bytes / rows_for_a_line(type);
}

void gather_transposed(const Chunk& chunk, const Dtype& type, std::vector<Axis> axes, std::uint64_t offset,
                       std::byte* out, Bytes scratch, const Verifier::Claim& claim) {
  const Gatherer gatherer{chunk, type, scratch, claim};
  const Axis rows = axes.back();
  const Axis along_row = axes[axes.size() - 2];
  axes.resize(axes.size() - 2);
  const std::uint64_t element = type.block_bytes;
  const std::uint64_t length = rows.in_step / element;
  // Whole rows take one read together. If too few of them fit, each is read in equal pieces.
  const std::uint64_t band_rows = std::max(std::bit_floor(scratch.size() / rows.in_step), rows_for_a_line(type));
  const bool reads_whole_rows = band_rows * rows.in_step <= scratch.size();
  const std::uint64_t longest =
      reads_whole_rows ? length : (scratch.size() / band_rows - 2 * cache_line_bytes) / element;
  const std::uint64_t piece_count = (length + longest - 1) / longest;
  const std::uint64_t piece = (length + piece_count - 1) / piece_count;
  const std::uint64_t pitch = reads_whole_rows ? rows.in_step : spread_pitch(piece * element);

  const auto read_band = [&](std::uint64_t from, std::uint64_t count, std::byte* to) {
    for (std::uint64_t at = 0; at < length; at += piece) {
      const std::uint64_t size = std::min(piece, length - at) * element;
      if (reads_whole_rows) gatherer.read(from, scratch.first(count * size));
      for (std::uint64_t row = 0; row < count && !reads_whole_rows; ++row)
        gatherer.read(from + row * rows.in_step + at * element, scratch.subspan(row * pitch, size));
      if (at >= along_row.extent) continue;
      const Axis kept{std::min(piece, along_row.extent - at), element, along_row.out_step};
      strided_copy({kept, {count, pitch, rows.out_step}}, element, scratch.data(), to + at * along_row.out_step);
    }
  };
  for_each_index(axes, offset, 0, [&](std::uint64_t from, std::uint64_t to) {
    for (std::uint64_t row = 0; row < rows.extent; row += band_rows)
      read_band(from + row * rows.in_step, std::min(band_rows, rows.extent - row), out + to + row * rows.out_step);
  });
}

std::uint64_t spread_pitch(std::uint64_t row_bytes) {
  return (row_bytes + cache_line_bytes - 1) / cache_line_bytes * cache_line_bytes | cache_line_bytes;
}

}  // namespace ferry::core
