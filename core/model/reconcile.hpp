// Keeping a tree true to tensors that were added or removed behind its back.
#pragma once

#include "model/checkpoint.hpp"

namespace ferry::core {

struct TreeChanges {
  std::vector<std::string> removed;
  std::vector<std::string> added;
};

/// Afterwards the tree, if there is one, names every tensor and nothing else.
TreeChanges reconcile_tree(Checkpoint& checkpoint);

}  // namespace ferry::core
