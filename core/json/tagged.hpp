// Values as JSON text, losing nothing. docs/internals/ferry-tree.md gives the encoding.
#pragma once

#include "ferry/value.hpp"

namespace ferry::core {

std::string tagged_json(const Value& value);
/// The value that parsed JSON stands for.
Value from_tagged_json(Value json);

}  // namespace ferry::core
