// A row-major range of a box, as boxes.
#pragma once

#include "ferry/dtype.hpp"

namespace ferry::pieces {

/// Its elements lie one after another in the range, from `first` on.
struct Run {
  Shape origin;
  Shape extent;
  std::uint64_t first = 0;
};

/// Cuts the elements [start, stop) of a box of this extent into at most 2 x rank - 1 boxes, in order.
std::vector<Run> cut_range(ShapeView extent, std::uint64_t start, std::uint64_t stop);

}  // namespace ferry::pieces
