// A tensor that a writer has been told of, and how much of it has come.
#pragma once

#include "fill/schedule.hpp"
#include "writer/scatter.hpp"
#include "writer/spool.hpp"

namespace ferry::core {

struct Slot {
  const Tensor* tensor = nullptr;  ///< Under its first name.
  bool is_appended = false;
  bool is_in_early_shard = false;
  std::vector<Place> places;  ///< In the output, or else its range of the spool.
  Spool::Range spooled;       ///< Or its range of an early shard.
  std::uint64_t claimed_elements = 0;
  std::vector<Box> claimed_boxes;  ///< Without one that is all of it.

  /// The box as `scatter` takes it. Fails, and changes nothing, unless it lies inside, has `size` bytes, and is no
  /// larger than what is still to be filled.
  Box check(Box box, std::uint64_t size) const;
  void claim(const Box& box);
  /// Fails unless the claims cover each element exactly once.
  void require_filled() const;
};

/// A writer's slots, and which of them a layout needs where.
class Slots {
 public:
  using Read = std::function<void(const Slot&, std::uint64_t offset, Bytes buffer)>;

  /// Gives the tensor one chunk, whose bytes come from `read`.
  Slot& add(Tensor& tensor, Arena& arena, const Read& read);
  std::deque<Slot>& all() { return all_; }

  /// Those that the segment is made from in any way.
  std::vector<Slot*> behind(const Segment& segment) const;
  /// The one that the segment holds whole and in order, cast or not. Null if there is none.
  Slot* copied_by(const Segment& segment) const;

 private:
  std::deque<Slot> all_;
  std::unordered_map<const Source*, Slot*> of_source_;
};

/// Fails unless a tensor or box of that shape has `size` bytes.
void require_size(const Dtype& type, const Shape& shape, std::uint64_t size);

}  // namespace ferry::core
