#include "tree_metadata/typed_text.hpp"

#include "common/json_reader.hpp"
#include "json/tagged.hpp"
#include "json/widths.hpp"

namespace ferry::core {
namespace {

constexpr std::string_view any_type = "json";

/// Empty unless it is a number of known width, or lists whose items all have one such type.
std::string type_of(const Value& value) {
  if (!value.is(Value::Kind::list)) return width_name(value);
  if (value.items.empty()) return {};
  const std::string type = type_of(value.items.front());
  const bool uniform = !type.empty() && std::all_of(value.items.begin(), value.items.end(),
                                                    [&](const Value& item) { return type_of(item) == type; });
  return uniform ? concat('[', type, ']') : "";
}

void forget_widths(Value& value) {
  value.width = 0;
  for (Value& item : value.items) forget_widths(item);
}

void apply_type(Value& value, std::string_view type) {
  if (!type.starts_with('[') || !type.ends_with(']')) {
    value = with_width(value, type);
    return;
  }
  if (!value.is(Value::Kind::list)) malformed("a value does not fit the type ", quote(type));
  for (Value& item : value.items) apply_type(item, type.substr(1, type.size() - 2));
}

}  // namespace

TypedText to_typed_text(const Value& value) {
  TypedText typed{{}, type_of(value)};
  if (typed.type.empty()) {
    typed.type = any_type;
    typed.text = tagged_json(value);
  } else {
    Value plain = value;
    forget_widths(plain);
    typed.text = tagged_json(plain);
  }
  return typed;
}

Value from_typed_text(const TypedText& typed, std::uint64_t most_values) {
  Value value = from_tagged_json(read_json(typed.text, most_values));
  if (typed.type != any_type) apply_type(value, typed.type);
  return value;
}

}  // namespace ferry::core
