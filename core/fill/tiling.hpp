// Cutting a tensor that is not linear into boxes that are cheap both to read and to write.
#pragma once

#include "context/context.hpp"
#include "model/tensor.hpp"

namespace ferry::core {

/// All in blocks.
class Tiling {
 public:
  Tiling(const Tensor& tensor, const Budget& budget);

  std::uint64_t count() const { return count_; }
  /// Whether reading it one block of output at a time would read crumbs.
  bool is_needed() const { return is_needed_; }
  /// Whether each tile is one stretch of the dense tensor.
  bool is_flat() const;
  Box at(std::uint64_t index) const;

 private:
  std::uint64_t count_along(std::size_t axis) const { return (shape_[axis] + tile_[axis] - 1) / tile_[axis]; }

  Shape shape_;
  Shape tile_;
  std::uint64_t count_ = 1;
  bool is_needed_ = false;
};

}  // namespace ferry::core
