// Values as JSON text, losing nothing. docs/round-trips.md gives the encoding.
#pragma once

#include "ferry/value.hpp"

namespace ferry::core {

void append_tagged_json(std::string& json, const Value& value);
/// The value that parsed JSON stands for.
Value from_tagged_json(Value json);

}  // namespace ferry::core
