// From a tree to the flat entries that torch's default planner would make of it.
#pragma once

#include "ferry/layout.hpp"
#include "metadata.hpp"

namespace ferry::dcp {

struct Leaf {
  Entry entry;
  /// A tensor, which is stored in pieces, or anything else, which is pickled whole with any tensors inside it.
  Value value;
  /// Each index of so many first axes gets an item of its own, since torch reads an item whole for any part of it.
  std::size_t stacked_axes = 0;
};

/// Each tensor is in exactly one of them, under its own name.
std::vector<Leaf> flatten(const Layout& layout);

}  // namespace ferry::dcp
