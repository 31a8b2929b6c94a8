// Megatron's mp_rank folders, which hold a torch file for each tensor rank, pipeline stage and expert rank.
#pragma once

#include "ferry/interfaces.hpp"

namespace ferry::megatron {

bool has_rank_folders(const Input& input);

/// Gives the weights under "model.", with layers and experts numbered through, beside the saved "args".
void join_rank_folders(const Input& input, Catalog& catalog);

}  // namespace ferry::megatron
