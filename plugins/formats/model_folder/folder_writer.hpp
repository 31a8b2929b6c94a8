// Laying out a whole model folder: weights under their usual names, and what goes with them.
#pragma once

#include "ferry/interfaces.hpp"
#include "models/config_edits.hpp"

namespace ferry::index {

inline constexpr ferry_option config_option{
    config::edits_option, "KEY=VALUE", "Set a key of the model folder's config; a line for each", FERRY_OPTION_WRITE};
inline constexpr ferry_option partial_option{
    "partial", "true|false", "Write a model folder even if its weights do not fit its config", FERRY_OPTION_WRITE};

void write_folder(Layout& layout);

/// Writes a folder as Meta's and Mistral's code read it: one file of weights, with params.json and the other
/// companions.
void write_consolidated(Layout& layout);

}  // namespace ferry::index
