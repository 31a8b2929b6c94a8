// What an index of MEGA shards has beyond the usual: the model's metadata, and a table of the shards.
#pragma once

#include "ferry/interfaces.hpp"

namespace ferry::index {

inline constexpr const char* mega_format = "mega";

bool is_mega_index(const Value& index);

/// The index's metadata without the keys that describe the files.
Value carried_mega_metadata(const Value& index);

/// The file names in its "shards" table.
std::vector<std::string_view> listed_mega_shards(const Value& index);

/// Writes the shards, and an index that megatensors reads by its "shards" and TensorPlay by its "weight_map".
void write_mega_shards(Layout& layout, std::string_view index_name, const std::vector<std::string>& shards);

}  // namespace ferry::index
