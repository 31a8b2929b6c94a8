// Which box of which tensor goes to which part.
#pragma once

#include "context/session.hpp"
#include "model/checkpoint.hpp"

struct ferry_plan {};

namespace ferry::core {

struct PlanRequest {
  std::uint64_t max_part_bytes;
  std::uint32_t part_traits;
};

class Plan : public ferry_plan {
 public:
  struct Piece {
    std::size_t tensor;
    std::size_t box;  ///< For `box_of`.
  };
  /// Both are empty for a whole tensor.
  struct BoxView {
    ShapeView origin;
    ShapeView extent;

    Box copy() const { return {{origin.begin(), origin.end()}, {extent.begin(), extent.end()}}; }
  };
  struct Part {
    std::vector<Piece> pieces;
    std::string name;
  };

  /// The checkpoint must outlive it.
  explicit Plan(const Checkpoint& checkpoint);
  /// The first planner plugin that answers makes it.
  static Plan by_planners(const Checkpoint& checkpoint, const PlanRequest& request, Session& session);

  const Checkpoint& checkpoint() const { return *checkpoint_; }
  void assign(std::size_t part, std::size_t tensor, const Box& box);
  void name_part(std::size_t part, std::string_view name);
  /// Fails unless all of every tensor is assigned once.
  void conclude();

  /// Once concluded, there is at least one.
  const std::vector<Part>& parts() const { return parts_; }
  /// Valid until more is assigned.
  BoxView box_of(const Piece& piece) const;
  /// The first part that has a box of each tensor.
  const std::vector<std::size_t>& part_of() const { return part_of_; }
  /// Whether any tensor was assigned by boxes, even if one box is all of it.
  bool is_cut() const { return is_cut_; }

 private:
  Part& part_at(std::size_t index);
  void require_covered(std::size_t tensor, const std::vector<const Piece*>& pieces) const;

  const Checkpoint* checkpoint_;
  std::vector<Part> parts_;
  std::vector<std::size_t> part_of_;
  Shape boxes_;  // The origin and extent of each box in a row, since there may be millions.
  bool is_cut_ = false;
};

}  // namespace ferry::core
