// One matrix as FP8 codes and their scales.
#pragma once

#include "ferry/catalog.hpp"

namespace ferry::quantise {

inline constexpr std::uint64_t fp8_block = 128;

/// Adds the tensor as E4M3, and its `weight_scale`: one for each row, or for each block, which must then divide it.
void add_fp8_weight(const CheckpointView& model, std::size_t index, bool is_in_blocks, Catalog& catalog);

}  // namespace ferry::quantise
