// Finding a tensor by name.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>

#include "model/tensor.hpp"

namespace ferry::core {

/// An open-addressed table of indices. A node-based map spends a fifth of the time of opening a large header on
/// its allocations and cache misses.
class NameIndex {
 public:
  /// Or FERRY_NO_TENSOR.
  std::size_t find(const std::deque<Tensor>& tensors, std::string_view name) const {
    return slots_.empty() ? FERRY_NO_TENSOR : slots_[slot_for(tensors, name, hash_of(name))].index;
  }

  /// Adds the last tensor, unless its name is taken.
  bool add_last(const std::deque<Tensor>& tensors) {
    if (2 * tensors.size() > slots_.size()) grow();
    const std::size_t hash = hash_of(tensors.back().name);
    Slot& slot = slots_[slot_for(tensors, tensors.back().name, hash)];
    if (slot.index != FERRY_NO_TENSOR) return false;
    slot = {hash, tensors.size() - 1};
    return true;
  }

 private:
  struct Slot {
    std::size_t hash = 0;
    std::size_t index = FERRY_NO_TENSOR;
  };

  static std::size_t hash_of(std::string_view name) { return std::hash<std::string_view>{}(name); }
  std::size_t wrapped(std::size_t position) const { return position & (slots_.size() - 1); }

  /// The one that holds the name, or else the free one where it belongs.
  std::size_t slot_for(const std::deque<Tensor>& tensors, std::string_view name, std::size_t hash) const {
    std::size_t at = wrapped(hash);
    while (slots_[at].index != FERRY_NO_TENSOR && (slots_[at].hash != hash || tensors[slots_[at].index].name != name))
      at = wrapped(at + 1);
    return at;
  }

  void grow() {
    const std::vector<Slot> old =
        std::exchange(slots_, std::vector<Slot>(std::max<std::size_t>(2 * slots_.size(), 16)));
    for (const Slot& slot : old) {
      if (slot.index == FERRY_NO_TENSOR) continue;
      std::size_t at = wrapped(slot.hash);
      while (slots_[at].index != FERRY_NO_TENSOR) at = wrapped(at + 1);
      slots_[at] = slot;
    }
  }

  std::vector<Slot> slots_;
};

}  // namespace ferry::core
