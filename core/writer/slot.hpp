// A tensor that a writer has been told of, and how much of it has come.
#pragma once

#include "writer/scatter.hpp"
#include "writer/spool.hpp"

namespace ferry::core {

struct Slot {
  const Tensor* tensor = nullptr;  ///< Under its first name.
  bool is_appended = false;
  std::vector<Place> places;  ///< In the output, or else its range of the spool.
  Spool::Range spooled;
  std::uint64_t claimed_elements = 0;
  std::vector<Box> claimed_boxes;  ///< Without one that is all of it.

  /// The box as `scatter` takes it. Fails, and changes nothing, unless it lies inside, has `size` bytes, and is no
  /// larger than what is still to be filled.
  Box check(Box box, std::uint64_t size) const;
  void claim(const Box& box);
  /// Fails unless the claims cover each element exactly once.
  void require_filled() const;
};

/// Fails unless a tensor or box of that shape has `size` bytes.
void require_size(const Dtype& type, const Shape& shape, std::uint64_t size);

}  // namespace ferry::core
