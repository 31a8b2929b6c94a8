// Giving tensors other names, or none, with the tree following.
#pragma once

#include "model/checkpoint.hpp"

namespace ferry::core {

/// For each tensor its new name, or nothing if it is dropped.
using NewNames = std::vector<std::optional<std::string>>;

/// The new index of each tensor, or FERRY_NO_TENSOR.
std::vector<std::size_t> moves_of(const NewNames& names);

/// Fails if two names collide. The ledger is left to the caller.
std::unique_ptr<Checkpoint> rearranged(const Checkpoint& source, const NewNames& names,
                                       const std::shared_ptr<Arena>& arena);

/// The same, with `tree` in place of the source's.
std::unique_ptr<Checkpoint> rearranged(const Checkpoint& source, Value tree, const NewNames& names,
                                       const std::shared_ptr<Arena>& arena);

}  // namespace ferry::core
