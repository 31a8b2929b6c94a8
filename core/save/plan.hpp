// Which tensor goes to which part, as the planner plugins decide.
#pragma once

#include "context/session.hpp"
#include "model/checkpoint.hpp"

struct ferry_plan {};

namespace ferry::core {

class Plan : public ferry_plan {
 public:
  /// The first planner that answers makes it.
  Plan(const Checkpoint& checkpoint, std::uint64_t max_part_bytes, std::uint32_t part_traits, Session& session);

  void assign(std::size_t tensor, std::size_t part);

  /// The tensors of each part, in order. There is at least one part.
  const std::vector<std::vector<std::size_t>>& parts() const { return parts_; }
  const std::vector<std::size_t>& part_of() const { return part_of_; }

 private:
  std::vector<std::vector<std::size_t>> parts_;
  std::vector<std::size_t> part_of_;
};

}  // namespace ferry::core
