// The limits that hold for a tree, whatever format it came from.
#pragma once

#include "context/limits.hpp"
#include "ferry/value.hpp"

namespace ferry::core {

/// Fails if it nests too deeply, or if long keys lie above so many values that their dotted names are out of
/// proportion.
void check_tree(const Value& tree, const Limits& limits);

}  // namespace ferry::core
