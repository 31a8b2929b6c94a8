// Finding NaNs and infinities.
#pragma once

#include "ferry/dtype.hpp"

namespace ferry {

/// Each part of a complex number counts by itself. A type that has no such values gives 0.
std::uint64_t count_not_finite(const Dtype& type, std::span<const std::byte> elements);

/// The index of the first element that is not finite.
std::optional<std::size_t> find_not_finite(const Dtype& type, std::span<const std::byte> elements);

}  // namespace ferry
