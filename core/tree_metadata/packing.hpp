// The metadata key "ferry.tree", which carries what a format has no place for.
#pragma once

#include "context/session.hpp"
#include "model/checkpoint.hpp"

namespace ferry::core {

inline constexpr std::string_view tree_metadata_key = "ferry.tree";

struct Packed {
  Value metadata;
  /// Set if the writer must be shown this in place of the checkpoint's tree, since it would copy withheld values.
  std::optional<Value> tree = {};
};

/// What to write in a format with these traits (FERRY_HOLDS_*). Reports what is lost or withheld.
Packed pack_metadata(const Checkpoint& checkpoint, std::string_view format, std::uint32_t traits, Session& session);

/// Restores the tree, former ties and metadata types from the key, if it is there and usable.
bool unpack_metadata(Checkpoint& checkpoint, Session& session);

/// The parts of a checkpoint, such as a pipeline's components, keep their keys packed, as "PART.ferry.tree". This has
/// `change` edit each such tree, which it gets inside a dict under the part's name, so that the names are whole.
void edit_trees_of_parts(Checkpoint& checkpoint, const std::function<void(Value& tree)>& change);

/// Tells the user if the source file was written without some plain values.
void report_withheld_values(const Checkpoint& checkpoint, Session& session);

}  // namespace ferry::core
