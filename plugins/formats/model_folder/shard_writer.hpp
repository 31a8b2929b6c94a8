// Naming files as transformers does: one part is a single file, and several are shards with an index.
#pragma once

#include "ferry/interfaces.hpp"

namespace ferry::index {

/// The one that the user chose, or else that of the file name, which may be empty.
ferry_format_identity part_format(const Layout& layout, std::string_view single_name);

/// Of the file by which the weights will open. `name` is that of a single file, or of an index.
std::string entry_name(const Layout& layout, std::string_view name);

void write_weights(Layout& layout, std::string_view name);

}  // namespace ferry::index
