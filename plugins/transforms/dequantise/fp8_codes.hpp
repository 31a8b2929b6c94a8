// Turning FP8 codes into F32.
#pragma once

#include "ferry/dtype.hpp"

namespace ferry::dequantise {

/// `floats` needs no alignment.
using ExpandCodes = void (*)(const std::uint8_t* codes, std::size_t count, std::byte* floats);
/// The fastest that this processor can run. Null unless it is a float type of 8 bits.
ExpandCodes expander_for(const Dtype& type);

/// Whether it is one of those that weights are stored in. E8M0 is only for scales.
inline bool is_fp8(const Dtype& type) { return type != dtype::f8_e8m0 && expander_for(type) != nullptr; }

}  // namespace ferry::dequantise
