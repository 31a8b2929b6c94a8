// Random layouts, and a naive reference for what a box holds.
#pragma once

#include "ferry/load.hpp"
#include "support/views.hpp"

namespace ferry::test {

inline Box all_of(const Shape& shape) { return {Shape(shape.size()), shape}; }

/// Boxes that tile `box`, with cuts that need not line up.
inline std::vector<Box> random_tiling(Box box, int depth, std::mt19937& random) {
  const std::size_t axis = box.extent.empty() ? 0 : random() % box.extent.size();
  if (depth == 0 || box.extent.empty()) return {box};
  if (box.extent[axis] < 2) return random_tiling(box, depth - 1, random);
  Box rest = box;
  box.extent[axis] = 1 + random() % (box.extent[axis] - 1);
  rest.origin[axis] += box.extent[axis];
  rest.extent[axis] -= box.extent[axis];
  std::vector<Box> boxes = random_tiling(rest, depth - 1, random);
  for (Box& more : random_tiling(box, depth - 1, random)) boxes.push_back(std::move(more));
  return boxes;
}

/// It may be empty.
inline Box random_box(const Shape& shape, std::mt19937& random) {
  Box box;
  for (const std::uint64_t length : shape) {
    box.origin.push_back(random() % std::max<std::uint64_t>(length, 1));
    box.extent.push_back(random() % 20 == 0 || length == 0 ? 0 : 1 + random() % (length - box.origin.back()));
  }
  return box;
}

/// Copies a box out of dense bytes, element by element.
inline std::string naive_box(const std::string& dense, const Shape& shape, std::size_t element_bytes, const Box& box) {
  const Shape strides = dense_strides(shape);
  std::string bytes;
  for (const std::uint64_t at :
       offsets_of(box.extent, strides, std::inner_product(strides.begin(), strides.end(), box.origin.begin(), 0UL)))
    bytes.append(dense, at * element_bytes, element_bytes);
  return bytes;
}

inline std::span<std::byte> writable(std::string& bytes) { return std::as_writable_bytes(std::span{bytes}); }

}  // namespace ferry::test
