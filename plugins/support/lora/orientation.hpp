// Whether each weight is stored as [out, in], or as [in, out] like an embedding or GPT-2's Conv1D.
#pragma once

#include "lora/updates.hpp"

namespace ferry::lora {

/// Sets `is_transposed` in the updates of one adapter.
void orient(std::span<Update> updates, const Base& base);

/// OpenCLIP keeps this one as a bare [in, out] matrix, where adapters are trained on a linear layer.
bool is_open_clip_projection(const Target& target, const Base& base);

}  // namespace ferry::lora
