// What the sizes of tensors' pieces say about the number of ranks that cut them.
#pragma once

#include <map>

#include "pieces/collector.hpp"

namespace ferry::pieces {

/// How one tensor is cut. torch and Paddle give each of N ranks ceil(length / N) elements of an axis, and the last
/// ones what is left. So 7 rows on 3 ranks are 3, 3, 1, which shows where the tensor ends. But 2, 2, 2 may be all of
/// 6 rows, or 8 rows without their last rank.
class Cut {
 public:
  /// For a format that records the whole shape. It must come before the pieces.
  void declare(ShapeView shape);
  /// Takes each box once. An empty one counts, since it marks the end.
  void add(const Piece& piece);

  /// As the files declare it, or else as far as the pieces reach.
  const Shape& shape() const { return shape_; }
  std::uint64_t piece_count() const { return piece_count_; }
  /// Whether the last piece on each axis that is cut is shorter than the others, or empty.
  bool ends_short() const;
  /// Whether a piece after the last one may have been lost.
  bool may_go_on() const { return piece_count_ > 1 && !is_declared_ && !ends_short(); }
  /// Whether one rank more would have made the pieces smaller. It would not for 2, 2, 1, which may be 2, 2, 1, 0.
  bool rules_out_more_ranks() const;

 private:
  Shape shape_;
  Shape longest_;  ///< The largest extent of a piece on each axis.
  Shape last_;     ///< The extent of the piece that reaches furthest on each axis.
  std::uint64_t piece_count_ = 0;
  bool is_declared_ = false;
  bool has_empty_piece_ = false;
};

using Cuts = std::map<std::string, Cut, std::less<>>;

void add_piece(Cuts& cuts, const Piece& piece);

}  // namespace ferry::pieces
