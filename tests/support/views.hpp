// Random strided views, and what they hold by the definition.
#pragma once

#include <numeric>
#include <random>

#include "support/library.hpp"

namespace ferry::test {

/// The row-major index of each element of a box, as an offset with these strides.
inline Shape offsets_of(const Shape& extent, const Shape& strides, std::uint64_t first = 0) {
  Shape offsets{first};
  for (std::size_t axis = 0; axis < extent.size(); ++axis) {
    Shape longer;
    longer.reserve(offsets.size() * extent[axis]);
    for (const std::uint64_t offset : offsets) {
      for (std::uint64_t index = 0; index < extent[axis]; ++index) longer.push_back(offset + index * strides[axis]);
    }
    offsets = std::move(longer);
  }
  return offsets;
}

/// Permuted axes with steps, gaps, repeats and overlaps.
inline Shape random_strides(const Shape& extent, std::mt19937& random) {
  std::vector<std::size_t> order(extent.size());
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), random);
  Shape strides(extent.size());
  std::uint64_t step = 1;
  for (const std::size_t axis : order) {
    const unsigned choice = random() % 10;
    strides[axis] = choice == 0   ? 0
                    : choice == 1 ? 1
                    : choice == 2 ? step * 2
                    : choice == 3 ? step + random() % 700
                                  : step;
    step = std::max(step, strides[axis] * extent[axis]);
  }
  return strides;
}

inline Shape random_shape(std::uint64_t most_elements, std::mt19937& random) {
  Shape shape(random() % 5);
  for (std::uint64_t& extent : shape) {
    extent =
        random() % 40 == 0 ? 0 : 1 + random() % std::min<std::uint64_t>(most_elements, random() % 2 == 0 ? 6 : 300);
    most_elements /= std::max<std::uint64_t>(extent, 1);
  }
  std::shuffle(shape.begin(), shape.end(), random);
  return shape;
}

inline std::uint32_t bitwise_crc32(std::string_view bytes) {
  std::uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= std::uint8_t(byte);
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1U) ^ (crc % 2 == 0 ? 0 : 0xEDB88320);
  }
  return ~crc;
}

}  // namespace ferry::test
