// Giving a base's tensors the names that its adapters have for them, while those are folded, and their own afterwards.
#pragma once

#include "ferry/interfaces.hpp"

namespace ferry::layout {

/// Both describe a checkpoint and return true, or return false if no tensor has to move. `layout` is the base's.
bool move_to_adapters(const CheckpointView& base, std::string_view layout, std::span<const Operand> adapters,
                      Catalog& catalog);
bool move_back(const CheckpointView& folded, const CheckpointView& base, std::string_view layout,
               std::span<const Operand> adapters, Catalog& catalog);

}  // namespace ferry::layout
