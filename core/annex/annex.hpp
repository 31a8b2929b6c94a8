// The metadata key "ferry.tree", which carries what a format has no place for.
#pragma once

#include "context/session.hpp"
#include "model/checkpoint.hpp"

namespace ferry::core {

inline constexpr std::string_view annex_key = "ferry.tree";

/// The metadata for a format with these traits (FERRY_HOLDS_*). Reports what is lost all the same.
Value pack_metadata(const Checkpoint& checkpoint, std::uint32_t traits, Session& session);

/// Restores the tree, former ties and metadata types from the key, if it is there and usable.
bool unpack_metadata(Checkpoint& checkpoint, Session& session);

}  // namespace ferry::core
