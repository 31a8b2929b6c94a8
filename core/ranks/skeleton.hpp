// One checkpoint from the ranks' local plans, whose bytes are elsewhere.
#pragma once

#include "ranks/messages.hpp"

namespace ferry::core {

/// Stands for an item's data. It cannot be read.
class HeldSource final : public Source {
 public:
  HeldSource(Arena& arena, std::uint64_t size, std::uint32_t holder, std::size_t number)
      : Source(arena, size), rank(holder), item(number) {}
  std::string file_name() const override { return concat("rank ", rank); }

  const std::uint32_t rank;
  const std::size_t item;

 private:
  void read_within_bounds(std::uint64_t offset, Bytes buffer) const override;
};

/// Fails for a source that is not one.
const HeldSource& as_held(const Source& source);

/// `plans` are by rank. Of equal boxes it keeps one, choosing so that the ranks have about as much to write.
void build_skeleton(const std::vector<LocalPlan>& plans, Checkpoint& skeleton);

}  // namespace ferry::core
