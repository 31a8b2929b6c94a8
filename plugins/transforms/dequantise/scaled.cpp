#include "scaled.hpp"

namespace ferry::dequantise {
namespace {

// All of a large model's scales would not fit the memory budget, so a tile reads at most this many at a time.
constexpr std::uint64_t window_scales = 16 << 10;

}  // namespace

/// Some of a tensor's scales, with their zeros or biases.
class Scaled::Windows {
 public:
  /// The tile needs none from `wanted_end` on, as far as is known.
  Windows(const Scaling& scaling, std::uint64_t wanted_end) : scaling_(scaling), wanted_end_(wanted_end) {}

  /// Valid until the next call. The values are left to the caller.
  Groups at(std::uint64_t first, std::size_t count) {
    if (first < begin_ || first + count > begin_ + scales_.size()) {
      begin_ = first;
      const std::size_t size = std::max(count, std::min(wanted_end_ - std::min(wanted_end_, first), window_scales));
      scales_.resize(size);
      Floats{scaling_.scales}.read(first, scales_);
      if (const Source others = scaling_.zeros ? scaling_.zeros : scaling_.biases) {
        others_.resize(size);
        Floats{others}.read(first, others_);
      }
    }
    const std::size_t offset = first - begin_;
    return {nullptr,
            count,
            0,
            &scales_[offset],
            scaling_.zeros ? &others_[offset] : nullptr,
            scaling_.biases ? &others_[offset] : nullptr,
            scaling_.divides};
  }

 private:
  const Scaling& scaling_;
  std::uint64_t wanted_end_;
  std::uint64_t begin_ = 0;
  std::vector<float> scales_;
  std::vector<float> others_;
};

std::vector<Source> Scaled::inputs() const {
  std::vector<Source> sources{codes_.source(), scaling_.scales, scaling_.zeros, scaling_.biases, scaling_.groups};
  std::erase_if(sources, [](const Source& source) { return !source; });
  return sources;
}

std::uint64_t Scaled::first_scale_of(std::uint64_t row) const {
  const ScaleGrid& grid = scaling_.grid;
  std::uint64_t index = 0;
  std::uint64_t stride = grid.back().scale_count();
  for (auto axis = grid.rbegin() + 1; axis != grid.rend(); ++axis) {
    index += row % axis->length / axis->block * stride;
    row /= axis->length;
    stride *= axis->scale_count();
  }
  return index;
}

void Scaled::compute(const Tile& tile, std::span<std::byte> out, std::span<std::byte> /*scratch*/) const {
  const auto [length, block] = scaling_.grid.back();
  const std::uint64_t last = tile.first + tile.count - 1;
  const bool is_in_one_row = tile.first / length == last / length;
  Windows windows{scaling_, first_scale_of(last / length) + (is_in_one_row ? last % length : length - 1) / block + 1};
  const std::vector<std::int32_t> groups = read_groups();
  for (std::span<float> rest = codes_.read(tile.first, as_span<float>(out)); !rest.empty();) {
    const std::uint64_t element = last + 1 - rest.size();
    const std::uint64_t column = element % length;
    const std::span<float> values = rest.first(std::min<std::uint64_t>(rest.size(), length - column));
    if (groups.empty()) {
      scale_in_runs(element / length, column, values, windows);
    } else {
      scale_by_groups(element / length, std::span{groups}.subspan(column), values, windows);
    }
    rest = rest.subspan(values.size());
  }
}

void Scaled::scale_in_runs(std::uint64_t row, std::uint64_t column, std::span<float> values, Windows& windows) const {
  const std::uint64_t block = scaling_.grid.back().block;
  const std::uint64_t row_scale = first_scale_of(row);
  while (!values.empty()) {
    const std::size_t whole = column % block == 0 ? std::min(values.size() / block, window_scales) : 0;
    Groups groups = windows.at(row_scale + column / block, std::max<std::size_t>(whole, 1));
    groups.values = values.data();
    groups.length = std::min(block - column % block, values.size());
    kernels_.scale(groups);
    column += groups.count * groups.length;
    values = values.subspan(groups.count * groups.length);
  }
}

std::vector<std::int32_t> Scaled::read_groups() const {
  if (!scaling_.groups) return {};
  const GridAxis& axis = scaling_.grid.back();
  std::vector<std::int32_t> groups(axis.length);
  scaling_.groups.read(0, groups.data(), groups.size() * sizeof(std::int32_t));
  // compressed-tensors leaves them all at -1 where it has no use for them.
  if (std::all_of(groups.begin(), groups.end(), [](std::int32_t group) { return group == -1; })) return {};
  const std::uint64_t group_count = axis.scale_count();
  bool are_usual = true;
  for (std::uint64_t begin = 0, usual = 0; begin < axis.length; begin += axis.block, ++usual) {
    for (const std::int32_t group : std::span{groups}.subspan(begin, std::min(axis.block, axis.length - begin))) {
      if (std::uint64_t(group) >= group_count) malformed("a column is in group ", group, " of ", group_count);
      are_usual &= std::uint64_t(group) == usual;
    }
  }
  return are_usual ? std::vector<std::int32_t>{} : groups;
}

void Scaled::scale_by_groups(std::uint64_t row, std::span<const std::int32_t> groups, std::span<float> values,
                             Windows& windows) const {
  const Groups of_row = windows.at(first_scale_of(row), scaling_.grid.back().scale_count());
  for (std::size_t at = 0; at < values.size(); ++at) {
    const float zero = of_row.zeros == nullptr ? 0 : of_row.zeros[groups[at]];
    values[at] = (values[at] - zero) * of_row.scales[groups[at]];
  }
}

}  // namespace ferry::dequantise
