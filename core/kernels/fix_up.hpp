// What a chunk's flags leave to be done: swapping bytes, conjugating and negating.
#pragma once

#include "ferry/dtype.hpp"

namespace ferry::core {

/// Fails if the flags make no sense for the type.
void require_fixable(const Dtype& type, std::uint32_t flags);
void fix_up(const Dtype& type, std::uint32_t flags, std::span<std::byte> elements);

}  // namespace ferry::core
