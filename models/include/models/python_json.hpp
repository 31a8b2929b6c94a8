// JSON as Python's json module speaks it: with NaN, Infinity and integers of any size.
#pragma once

#include "ferry/session.hpp"
#include "ferry/value.hpp"

namespace ferry::config {

Value parse_python_json(std::string_view text, std::uint64_t most_values);
inline Value parse_python_json(std::string_view text, const Session& session) {
  return parse_python_json(text, session.limit(Limit::objects));
}

/// Compact text. A value that JSON has no form for gets the nearest: a tuple or a set is a list, an object is its
/// parts, bytes are hexadecimal text, and a key is its spelling.
void append_python_json(std::string& json, const Value& value);
std::string python_json(const Value& value);

}  // namespace ferry::config
