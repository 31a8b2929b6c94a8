// The changes that a user asks for in a model's config.
#pragma once

#include "models/config.hpp"

namespace ferry::config {

/// The writing option that carries them: a line "KEY=VALUE" for each.
inline constexpr const char* edits_option = "config";

struct Edit {
  std::string key;             ///< Dots lead into nested objects: "text_config.vocab_size".
  std::optional<Value> value;  ///< None removes the key.
};

/// A value is JSON, or else plain text. An empty one removes the key.
std::vector<Edit> parse_edits(std::string_view lines);

/// Lowering a number of layers also shortens the lists beside it that have an item for each layer, such as
/// "layer_types", since transformers refuses a config in which the two disagree.
void apply(const Edit& edit, Config& config);

}  // namespace ferry::config
