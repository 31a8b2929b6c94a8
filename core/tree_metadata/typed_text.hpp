// Typed metadata in a format that holds only strings.
#pragma once

#include "ferry/value.hpp"

namespace ferry::core {

/// The text is ordinary JSON wherever a type such as "u32" or "[f32]" can say the rest.
struct TypedText {
  std::string text;
  std::string type;
};

TypedText to_typed_text(const Value& value);
Value from_typed_text(const TypedText& typed, std::uint64_t most_values);

}  // namespace ferry::core
