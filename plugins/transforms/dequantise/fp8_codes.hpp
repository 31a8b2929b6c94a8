// Turning FP8 codes and their scales into F32.
#pragma once

#include "ferry/dtype.hpp"

namespace ferry::dequantise {

/// Multiplies `count` codes by one scale. `floats` needs no alignment.
using ExpandCodes = void (*)(const std::uint8_t* codes, std::size_t count, float scale, std::byte* floats);
/// The fastest that this processor can run. Null unless it is an FP8 type that weights are stored in.
ExpandCodes expander_for(const Dtype& type);

using ReadScale = float (*)(const std::uint8_t* stored);
/// Null unless it is a type that scales are stored in. U8 counts as E8M0.
ReadScale scale_reader_for(const Dtype& type);

}  // namespace ferry::dequantise
