// Counting NaNs and infinities.
#pragma once

#include "ferry/dtype.hpp"

namespace ferry::core {

/// 0 for a type that has neither, or is not a standard one.
std::uint64_t count_not_finite(const Dtype& type, std::span<const std::byte> elements);

}  // namespace ferry::core
