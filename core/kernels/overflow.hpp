#pragma once

#include <cstdint>

namespace ferry::core {

/// What a cast makes of a finite value that is too large for the new type.
enum class Overflow : std::uint8_t { error, saturate, infinity };

}  // namespace ferry::core
