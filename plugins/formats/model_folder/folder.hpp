// Finding the checkpoint in a model folder.
#pragma once

#include "ferry/interfaces.hpp"
#include "models/config.hpp"
#include "names.hpp"

namespace ferry::index {

/// By this key a config names its weights for transformers.
inline constexpr const char* named_weights_key = "transformers_weights";

/// For a repository in a Hugging Face cache, the subfolder with its current files.
std::optional<std::string> find_snapshot(const Input& folder, Catalog& catalog);

/// The config.json in a subfolder, or with "" in the folder. One that cannot be read is a flaw when verifying.
std::optional<config::Config> read_config(const Input& folder, std::string_view subfolder, Catalog& catalog);

/// The name, within the folder, of its index, its one weight file, or the first shard of a set with no index.
std::string find_entry_point(const Input& folder, const std::optional<config::Config>& settings, Catalog& catalog);

/// `names[at]` is the file that loaders look for first. Fails if other weights of that name lie beside it.
const std::string& sole_entry_point(const std::vector<WeightName>& names, std::size_t at, Catalog& catalog);

}  // namespace ferry::index
