#include "kernels/strided_copy.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "kernels/vector.hpp"

namespace ferry::core {
namespace {

/// With the size known when compiling, each copy is one load and one store.
template <std::size_t size>
void copy_each(std::span<const Axis> axes, const std::byte* in, std::byte* out) {
  for_each_index(axes, 0, 0, [=](std::uint64_t from, std::uint64_t to) { std::memcpy(out + to, in + from, size); });
}

void copy_each(std::span<const Axis> axes, std::size_t size, const std::byte* in, std::byte* out) {
  switch (size) {
    case 1: return copy_each<1>(axes, in, out);
    case 2: return copy_each<2>(axes, in, out);
    case 4: return copy_each<4>(axes, in, out);
    case 8: return copy_each<8>(axes, in, out);
    default:
      for_each_index(axes, 0, 0, [=](std::uint64_t from, std::uint64_t to) { std::memcpy(out + to, in + from, size); });
  }
}

}  // namespace

std::vector<Axis> simplified(std::vector<Axis> axes) {
  std::erase_if(axes, [](const Axis& axis) { return axis.extent == 1; });
  std::sort(axes.begin(), axes.end(), [](const Axis& one, const Axis& other) { return one.out_step > other.out_step; });
  std::vector<Axis> joined;
  for (const Axis& axis : axes) {
    if (!joined.empty() && joined.back().in_step == axis.extent * axis.in_step &&
        joined.back().out_step == axis.extent * axis.out_step) {
      joined.back() = {joined.back().extent * axis.extent, axis.in_step, axis.out_step};
    } else {
      joined.push_back(axis);
    }
  }
  return joined;
}

void strided_copy(std::vector<Axis> axes, std::size_t element_bytes, const std::byte* in, std::byte* out) {
  axes = simplified(std::move(axes));
  if (axes.empty() || axes.back().out_step != element_bytes) return copy_each(axes, element_bytes, in, out);

  const Axis rows = axes.back();
  if (rows.in_step == element_bytes) {
    axes.pop_back();
    return copy_each(axes, rows.extent * element_bytes, in, out);
  }
  const auto along_input =
      std::find_if(axes.begin(), axes.end(), [&](const Axis& axis) { return axis.in_step == element_bytes; });
  if (along_input == axes.end() || element_bytes > 8 || !std::has_single_bit(element_bytes)) {
    return copy_each(axes, element_bytes, in, out);
  }
  const Axis columns = *along_input;
  axes.erase(along_input);
  axes.pop_back();
  for_each_index(axes, 0, 0, [&](std::uint64_t from, std::uint64_t to) {
    kernels().transpose(element_bytes, in + from, rows.in_step, out + to, columns.out_step, rows.extent,
                        columns.extent);
  });
}

}  // namespace ferry::core
