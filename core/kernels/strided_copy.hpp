// Copying a box between two layouts in memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace ferry::core {

/// Steps are in bytes.
struct Axis {
  std::uint64_t extent;
  std::uint64_t in_step;
  std::uint64_t out_step;
};

/// Drops axes of extent 1 and joins those that continue one another. They come back by descending out_step.
std::vector<Axis> simplified(std::vector<Axis> axes);

/// Calls `visit(in_offset, out_offset)` for each index, the last axis fastest.
template <class Visit>
void for_each_index(std::span<const Axis> axes, std::uint64_t in, std::uint64_t out, const Visit& visit) {
  if (axes.empty()) return visit(in, out);
  const Axis& axis = axes.front();
  for (std::uint64_t index = 0; index < axis.extent; ++index, in += axis.in_step, out += axis.out_step) {
    if (axes.size() == 1) {
      visit(in, out);
    } else {
      for_each_index(axes.subspan(1), in, out, visit);
    }
  }
}

void strided_copy(std::vector<Axis> axes, std::size_t element_bytes, const std::byte* in, std::byte* out);

}  // namespace ferry::core
