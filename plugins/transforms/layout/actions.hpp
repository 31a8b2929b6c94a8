// The operations that a map can name, and their arguments.
#pragma once

#include "map.hpp"
#include "operations.hpp"

namespace ferry::layout {

struct Signature {
  std::vector<std::string> keys;  ///< The first may be given without its key.
  std::size_t required_count;     ///< That many of the first must be given.
};

/// Fails for an unknown operation.
Signature signature_of(std::string_view name);

/// `part_count` is the number of names on the rule's longer side.
Operation operation_for(const Action& action, std::size_t part_count, const Names& names, Catalog& catalog);

}  // namespace ferry::layout
