// Numbers that remember the type that they were stored in.
#pragma once

#include "ferry/value.hpp"

namespace ferry::core {

inline constexpr std::string_view width_names = "u8 u16 u32 u64 i8 i16 i32 i64 f32 f64";

/// "u32", "f64", ... for a number of known width, else empty.
std::string width_name(const Value& number);
/// The number as the type that `width_name` names. Fails if it does not fit.
Value with_width(const Value& number, std::string_view name);

}  // namespace ferry::core
