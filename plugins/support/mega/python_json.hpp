// JSON as Python's json module speaks it: with NaN, Infinity and integers of any size.
#pragma once

#include "ferry/session.hpp"
#include "ferry/value.hpp"

namespace ferry::mega {

Value parse_python_json(std::string_view text, const Session& session);

/// Compact text. A value that JSON has no form for gets the nearest: a tuple or a set is a list, an object is its
/// parts, bytes are hexadecimal text, and a key is its spelling.
void append_python_json(std::string& json, const Value& value);
std::string python_json(const Value& value);

}  // namespace ferry::mega
