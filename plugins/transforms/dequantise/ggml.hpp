// Tensors in ggml's quantised blocks.
#pragma once

#include "component.hpp"

namespace ferry::dequantise {

void plan_ggml(const CheckpointView& input, Changes& changes);

/// A cast alone makes the file type false, too. Returns whether anything changed.
bool update_ggml_metadata(const Value& metadata, std::string_view type, Catalog& catalog);

}  // namespace ferry::dequantise
