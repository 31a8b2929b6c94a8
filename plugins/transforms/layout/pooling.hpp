// How sentence-transformers makes one vector of a text's. Its folders say so in two files, and GGUF in one number.
#pragma once

#include "ferry/catalog.hpp"

namespace ferry::layout {

/// Follows the architecture's name.
inline constexpr std::string_view pooling_key = "pooling_type";

/// None if the folder is not of sentence-transformers. Fails for a step that llama.cpp does not have.
std::optional<std::uint32_t> read_pooling_type(const CheckpointView& model, const Session& session);

/// Does nothing if the model's folder has these files already.
void write_pooling_files(std::uint64_t pooling_type, std::uint64_t width, const CheckpointView& model,
                         Catalog& catalog);

}  // namespace ferry::layout
