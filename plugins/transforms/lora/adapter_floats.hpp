// An adapter's tensors as F32.
#pragma once

#include "ferry/tiled.hpp"

namespace ferry::lora {

/// Fails unless an adapter's tensor is F64, F32, F16 or BF16.
void require_foldable(const TensorInfo& tensor);

enum class Use { once, repeatedly };

/// Fails now unless the tensor is foldable. Reading it fails on a NaN or an infinity, one of which would
/// spoil a whole row of the weight. A tensor that is used repeatedly stays in the core's cache while there is room.
Floats adapter_floats(const CheckpointView& adapter, std::size_t index, Use use, Catalog& catalog);

/// The same for PEFT's B of stacked experts, whose columns take turns. The result is [experts, out, rank].
Floats floats_by_expert(const CheckpointView& adapter, std::size_t index, std::uint64_t experts, Use use,
                        Catalog& catalog);

}  // namespace ferry::lora
