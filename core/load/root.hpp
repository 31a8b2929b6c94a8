// Narrowing a checkpoint to one subtree.
#pragma once

#include "model/checkpoint.hpp"

namespace ferry::core {

/// The cause that the ledger gives for the tensors outside a root.
inline constexpr std::string_view dropped_by_root = "root";

/// The subtree at a dotted path, and the tensors whose names begin with it. The path leaves their names.
std::unique_ptr<Checkpoint> select_root(const Checkpoint& checkpoint, std::string_view root);

/// The subtrees whose keys say that they are a model's weights.
std::vector<std::string> likely_roots(const Checkpoint& checkpoint);

}  // namespace ferry::core
