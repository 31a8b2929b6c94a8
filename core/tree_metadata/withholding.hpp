// Keeping a source file's plain values out of another format's metadata. A trainer saves tokens and paths among its
// settings, and nobody expects them in a file of weights.
#pragma once

#include <vector>

#include "ferry/value.hpp"

namespace ferry::core {

/// Leaves only the tensors and their nesting. Returns the names of the outermost values that it took out.
std::vector<std::string> withhold_values(Value& tree);

/// What the output may say of those names. A key can be a secret itself, so only words stay, and the rest becomes '*'.
std::vector<std::string> names_for_record(const std::vector<std::string>& withheld);

/// For a format that stores the values as items by itself: puts null in place of each, and leaves the nesting whole.
/// A dict's attributes are no items, so they are withheld. Returns their names.
std::vector<std::string> blank_values(Value& tree);

/// Undoes `blank_values` with the values of `stored`, the tree as that format gives it.
void fill_in_values(Value& tree, Value stored);

}  // namespace ferry::core
