// The plain values of a tree: all that is neither a tensor nor the nesting around one. Like tensors, they have dotted
// names, such as "epoch" or "args.learning_rate".
#pragma once

#include "ferry/tree.hpp"

namespace ferry {

/// The name of a plain value that is a whole checkpoint by itself.
inline constexpr std::string_view bare_value_name = "value";

/// Whether the parts of a node go by names of their own, because a tensor or a dict's entry is among them. If they do
/// not, as in a list of numbers, the node is one value.
inline bool has_named_parts(const Value& node) {
  const auto is_named = [](const Value& item) { return item.is(Value::Kind::tensor) || has_named_parts(item); };
  return node.is(Value::Kind::dict) ? !node.items.empty() : std::any_of(node.items.begin(), node.items.end(), is_named);
}

namespace detail {

/// Whether it is made of dicts and integers alone.
inline bool is_table_of_versions(const Value& node) {
  if (node.is(Value::Kind::null) || node.is(Value::Kind::integer)) return true;
  bool is_table = node.is(Value::Kind::dict) || (node.is(Value::Kind::object) && node.arguments().items.empty());
  if (is_table)
    for_each_child(node, [&](const Value& /*key*/, const Value& child) { is_table &= is_table_of_versions(child); });
  return is_table;
}

}  // namespace detail

/// Whether it is a dict with no attributes but the versions of a model's modules.
inline bool is_state_dict(const Value& node) {
  return node.is(Value::Kind::object) && (node.bits & FERRY_OBJECT_INCIDENTAL) != 0 && node.arguments().items.empty() &&
         detail::is_table_of_versions(node.state());
}

/// As `for_each_child`, but it skips the versions of a state dict's modules, which belong to the nesting.
template <class Node, class Visit>
void for_each_named_part(Node& node, const Visit& visit) {
  for_each_child(is_state_dict(node) ? node.items[2] : node, visit);
}

namespace detail {

template <class Visit>
void visit_named_values(const Value& node, const std::string& prefix, const Visit& visit) {
  for_each_named_part(node, [&](const Value& key, const Value& part) {
    if (part.is(Value::Kind::tensor)) return;
    const std::string name = prefix + key_text(key);
    if (has_named_parts(part)) {
      visit_named_values(part, name + '.', visit);
    } else {
      visit(name, part);
    }
  });
}

}  // namespace detail

/// Calls `visit(name, value)` for each plain value that has no named parts, in order.
template <class Visit>
void for_each_named_value(const Value& tree, const Visit& visit) {
  const bool is_bare_value =
      !tree.is(Value::Kind::null) && !tree.is(Value::Kind::tensor) && !tree.is(Value::Kind::dict);
  if (has_named_parts(tree)) {
    detail::visit_named_values(tree, "", visit);
  } else if (is_bare_value) {
    visit(std::string{bare_value_name}, tree);
  }
}

}  // namespace ferry
