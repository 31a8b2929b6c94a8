// What --include and --exclude do to plain values. A glob takes a value by its own name, or by that of a container
// around it which holds no tensor: both "args.*" and "args" match "args.token".
#pragma once

#include "edit/request.hpp"

namespace ferry::core {

/// Values that were withheld from the source file count, so that a glob works on it as it did on its original.
bool matches_a_value(const Checkpoint& checkpoint, const std::string& glob);

/// The checkpoint's tree without the values that are not selected. All its tensors stay.
Value tree_of_selected_values(const Checkpoint& checkpoint, const Naming& naming);

/// Applies the selection to what is not in the tree: the packed trees of parts, and the names of withheld values.
void select_values_in_metadata(Checkpoint& checkpoint, const Naming& naming);

}  // namespace ferry::core
