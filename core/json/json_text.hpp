// Values as JSON text, losing nothing. docs/round-trips.md gives the encoding.
#pragma once

#include "ferry/value.hpp"

namespace ferry::core {

/// Plain JSON, as ferry::parse_json reads it. Here so that only one file of the core compiles the parser.
Value read_json(std::string_view text, std::uint64_t most_values);

void append_tagged_json(std::string& json, const Value& value);
/// The value that parsed JSON stands for.
Value from_tagged_json(Value json);

/// "u32", "f64", ... for a number of known width, else empty.
std::string width_name(const Value& number);
/// The number as the type that `width_name` names. Fails if it does not fit.
Value with_width(const Value& number, std::string_view name);

}  // namespace ferry::core
