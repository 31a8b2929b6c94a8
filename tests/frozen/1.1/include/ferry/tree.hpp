// How a place in a tree gets its dotted name.
#pragma once

#include <charconv>

#include "ferry/value.hpp"

namespace ferry {

/// The shortest text that reads back as the same double, and never as an integer.
inline std::string real_text(double value) {
  std::string text(32, '\0');
  text.resize(std::size_t(std::to_chars(text.data(), text.data() + text.size(), value).ptr - text.data()));
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

/// A dict key as part of a name, spelled much as Python's str() would.
inline std::string key_text(const Value& key) {
  using enum Value::Kind;
  switch (key.kind) {
    case null: return "None";
    case boolean: return key.bits != 0 ? "True" : "False";
    case integer: return std::to_string(key.as_integer());
    case unsigned_integer: return std::to_string(key.bits);
    case real: return real_text(key.as_real());
    case big_integer: return key.text.starts_with('-') ? "-0x" + key.text.substr(1) : "0x" + key.text;
    case string:
    case bytes:
    case tensor:
    case symbol: return is_utf8(key.text) ? key.text : printable(key.text);
    case object: return key.text + key_text(key.arguments());
    default: break;
  }
  std::string text;
  for (const Value& item : key.items) text += concat(text.empty() ? "" : ", ", key_text(item));
  return concat('(', text, ')');
}

/// Calls `visit(key, child)` for each child of a container. An object's children are those of its arguments,
/// its state and its contents, as if they were one dict. `Node` is Value or const Value.
template <class Node, class Visit>
void for_each_child(Node& node, const Visit& visit) {
  using enum Value::Kind;
  const auto visit_items = [&visit](Node& container, std::int64_t& index) {
    if (container.is(dict)) {
      for (std::size_t at = 0; at < container.entry_count(); ++at) visit(container.key_at(at), container.value_at(at));
    } else {
      for (Node& item : container.items) visit(Value::integer(index++), item);
    }
  };
  std::int64_t index = 0;
  if (!node.is(object)) return visit_items(node, index);
  for (Node& part : node.items) {
    if (part.is(dict) || part.is(list) || part.is(tuple)) {
      visit_items(part, index);
    } else if (!part.is(null)) {
      visit(Value::string("state"), part);
    }
  }
}

/// Calls `visit(node)` for each tensor in a tree, in order.
template <class Node, class Visit>
void for_each_tensor(Node& node, const Visit& visit) {
  if (node.is(Value::Kind::tensor)) visit(node);
  for (Node& item : node.items) for_each_tensor(item, visit);
}

inline bool holds_tensors(const Value& node) {
  return node.is(Value::Kind::tensor) || std::any_of(node.items.begin(), node.items.end(), holds_tensors);
}

/// The name of a tensor that is a whole checkpoint by itself.
inline constexpr std::string_view bare_tensor_name = "tensor";

}  // namespace ferry
