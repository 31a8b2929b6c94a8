#include "pieces/cuts.hpp"

namespace ferry::pieces {
namespace {

std::uint64_t divide_up(std::uint64_t length, std::uint64_t parts) {
  return length / parts + (length % parts == 0 ? 0 : 1);
}

}  // namespace

void Cut::declare(ShapeView shape) {
  shape_.assign(shape.begin(), shape.end());
  is_declared_ = true;
}

void Cut::add(const Piece& piece) {
  const std::size_t rank = piece.extent.size();
  if (piece_count_++ == 0) {
    if (!is_declared_) shape_ = Shape(rank);
    longest_ = last_ = Shape(shape_.size());
  }
  // Pieces that disagree on their rank are refused where they are collected.
  if (rank != shape_.size() || piece.origin.size() != rank) return;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    const std::uint64_t extent = piece.extent[axis];
    const std::uint64_t end = checked_add(piece.origin[axis], extent);
    if (!is_declared_) shape_[axis] = std::max(shape_[axis], end);
    longest_[axis] = std::max(longest_[axis], extent);
    if (end == shape_[axis] && extent > 0) last_[axis] = extent;
    if (extent == 0 && end > 0) has_empty_piece_ = true;
  }
}

bool Cut::ends_short() const {
  if (has_empty_piece_) return true;
  if (piece_count_ < 2) return false;
  std::uint64_t boxes = 1;
  for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
    if (longest_[axis] == shape_[axis]) continue;
    if (last_[axis] == 0 || last_[axis] != shape_[axis] % longest_[axis]) return false;
    boxes = checked_mul(boxes, divide_up(shape_[axis], longest_[axis]));
  }
  return boxes == piece_count_;
}

bool Cut::rules_out_more_ranks() const {
  if (has_empty_piece_ || !ends_short()) return false;
  for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
    if (longest_[axis] == shape_[axis]) continue;
    const std::uint64_t ranks = divide_up(shape_[axis], longest_[axis]);
    if (divide_up(shape_[axis], ranks + 1) == longest_[axis]) return false;
  }
  return true;
}

void add_piece(Cuts& cuts, const Piece& piece) {
  auto found = cuts.find(piece.name);
  if (found == cuts.end()) found = cuts.emplace(piece.name, Cut{}).first;
  found->second.add(piece);
}

}  // namespace ferry::pieces
