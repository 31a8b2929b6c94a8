// Telling from what a torch file holds that it is only one rank's part of a checkpoint.
#pragma once

#include "pieces/lone_rank.hpp"

namespace ferry::pieces {

/// Gives the shape of the tensor with this name, or null if there is none.
using FindShape = std::function<const Shape*(std::string_view name)>;

/// For torch::Dialect::review. It knows the files of DTensors, ZeRO, DeepSpeed's model parallelism, Megatron and
/// Meta's Llama.
std::function<void(const Value&, const FindShape&)> review_for(LoneRankCheck& check, Catalog& catalog);

}  // namespace ferry::pieces
