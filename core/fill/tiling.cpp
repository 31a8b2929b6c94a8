// A tile of a transposed matrix is written by rows and read by columns, and short writes cost several times as much as
// short reads. So a tile first gets a few hundred rows, then as many columns as fit, and then rows again from what is
// left. For F32 and tiles of 23 MiB:
//
//   [2048, 5632]  +-----------+     [2048, 32000]  +------+------+------+------+
//                 |1024 x 5632|                    | 683 x|      |      |      |   Whole rows would leave 190 of them,
//                 +-----------+                    | 8000 |      |      |      |   and so reads of 760 bytes.
//                 |           |                    +------+------+------+------+
//                 +-----------+                    :  two more such bands      :
#include "fill/tiling.hpp"

#include <cmath>

namespace ferry::core {
namespace {

constexpr std::uint64_t least_read_bytes = 32 << 10;

/// The axis along which the stored elements are closest together.
std::size_t fastest_axis(const Shape& extent, const Shape& strides) {
  std::size_t fastest = extent.size() - 1;
  std::uint64_t least = UINT64_MAX;
  for (std::size_t axis = 0; axis < extent.size(); ++axis) {
    if (extent[axis] == 1 || strides[axis] == 0 || strides[axis] > least) continue;
    fastest = axis;
    least = strides[axis];
  }
  return fastest;
}

}  // namespace

Tiling::Tiling(const Tensor& tensor, const Budget& budget)
    : shape_(tensor.in_blocks(tensor.shape)), tile_(shape_.size(), 1) {
  const Chunk& chunk = tensor.chunks.front();
  const Shape extent = tensor.block_box(chunk).extent;
  const std::size_t fastest = fastest_axis(extent, tensor.block_strides(chunk));
  const std::uint64_t element = tensor.stored_dtype.block_bytes;
  std::uint64_t room = std::max<std::uint64_t>(budget.block_bytes / element, 1);

  // If a block of output does not span the input's fastest axis, it would be read in crumbs: take a large tile,
  // with a fair share of it set aside for that axis.
  const bool is_transposed = fastest != shape_.size() - 1 && element_count(ShapeView{shape_}.subspan(fastest)) > room;
  if (is_transposed) {
    room = std::max<std::uint64_t>(budget.tile_bytes / element, 1);
    tile_[fastest] = std::clamp<std::uint64_t>(std::uint64_t(std::sqrt(double(room))) / 4, 1, shape_[fastest]);
  } else {
    // Where many chunks lie side by side, a tile of one block would take only crumbs from each.
    const std::uint64_t side_by_side =
        element_count(ShapeView{shape_}.subspan(1)) / element_count(ShapeView{extent}.subspan(1));
    room = std::max(room, std::min(side_by_side, budget.tile_bytes / least_read_bytes) * least_read_bytes / element);
  }
  is_needed_ = is_transposed || room * element > budget.block_bytes;
  for (std::size_t axis = shape_.size(); axis-- > 0;) {
    const std::uint64_t longest = std::max<std::uint64_t>(room / (element_count(tile_) / tile_[axis]), 1);
    // Equal shares leave no thin tile at the end.
    const std::uint64_t pieces = (shape_[axis] + longest - 1) / longest;
    tile_[axis] = (shape_[axis] + pieces - 1) / pieces;
    count_ *= count_along(axis);
  }
}

bool Tiling::is_flat() const {
  const auto first_wide = std::find_if(tile_.begin(), tile_.end() - 1, [](std::uint64_t extent) { return extent > 1; });
  return std::equal(first_wide + 1, tile_.end(), shape_.begin() + (first_wide + 1 - tile_.begin()));
}

Box Tiling::at(std::uint64_t index) const {
  Box box{Shape(shape_.size()), Shape(shape_.size())};
  for (std::size_t axis = shape_.size(); axis-- > 0; index /= count_along(axis)) {
    box.origin[axis] = index % count_along(axis) * tile_[axis];
    box.extent[axis] = std::min(tile_[axis], shape_[axis] - box.origin[axis]);
  }
  return box;
}

}  // namespace ferry::core
