// FP8 weights, their scales, and the config that describes them.
#pragma once

#include "changes.hpp"

namespace ferry::dequantise {

/// Takes what describes the quantising out of the catalog's metadata and companions.
void plan_fp8(const CheckpointView& input, Catalog& catalog, Changes& changes);

}  // namespace ferry::dequantise
