#include "pieces/flat_range.hpp"

namespace ferry::pieces {

std::vector<Run> cut_range(ShapeView extent, std::uint64_t start, std::uint64_t stop) {
  if (start > stop || stop > element_count(extent))
    malformed("the range from ", start, " to ", stop, " does not lie in a piece of shape ", shape_text(extent));
  if (start == stop) return {};
  if (extent.empty()) return {Run{}};

  const Shape strides = dense_strides(extent);
  std::vector<Run> runs;
  for (std::uint64_t at = start; at < stop;) {
    // The slowest axis of which a whole step starts here and fits. The last one always does.
    std::size_t axis = 0;
    while (at % strides[axis] != 0 || strides[axis] > stop - at) ++axis;
    Run run{Shape(extent.size()), {extent.begin(), extent.end()}, at - start};
    for (std::size_t outer = 0; outer <= axis; ++outer) {
      run.origin[outer] = at / strides[outer] % extent[outer];
      run.extent[outer] = 1;
    }
    run.extent[axis] = std::min(extent[axis] - run.origin[axis], (stop - at) / strides[axis]);
    at += run.extent[axis] * strides[axis];
    runs.push_back(std::move(run));
  }
  return runs;
}

}  // namespace ferry::pieces
