// The limits that hold for a tree and for ties, whatever format they came from.
#pragma once

#include "context/limits.hpp"
#include "model/checkpoint.hpp"

namespace ferry::core {

/// Fails if it nests too deeply, or if long keys lie above so many values that their dotted names are out of
/// proportion.
void check_tree(const Value& tree, const Limits& limits);
/// The same for a long name that many tensors are tied to, since listings and reports repeat it for each.
void check_ties(const Checkpoint& checkpoint, const Limits& limits);

/// The values in its tree and its metadata, keys included.
std::uint64_t count_values(const Checkpoint& checkpoint);

}  // namespace ferry::core
