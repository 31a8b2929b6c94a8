// Finding the checkpoint in a model folder.
#pragma once

#include "ferry/interfaces.hpp"

namespace ferry::index {

inline constexpr std::string_view index_suffix = ".index.json";

inline bool is_index_name(std::string_view name) { return lower_case(name).ends_with(index_suffix); }

/// The name, within the folder, of its index or its one weight file.
std::string find_entry_point(const Input& folder, Catalog& catalog);

}  // namespace ferry::index
