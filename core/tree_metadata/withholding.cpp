#include "tree_metadata/withholding.hpp"

#include <unordered_map>

#include "ferry/plain_values.hpp"
#include "model/value_filter.hpp"

namespace ferry::core {
namespace {

constexpr std::size_t longest_recorded_word = 32;
constexpr std::size_t most_recorded_names = 64;

bool is_word(std::string_view key) {
  constexpr std::string_view letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
  return key.size() <= longest_recorded_word && key.find_first_not_of(letters) == std::string_view::npos;
}

/// None, or an empty dict, list, tuple or set.
bool says_nothing(const Value& value) {
  using enum Value::Kind;
  return value.items.empty() &&
         (value.is(null) || value.is(dict) || value.is(list) || value.is(tuple) || value.is(set));
}

/// An object that is a dict's key shows its class and arguments in the names below it, but not its state.
void clear_state_of_keys(Value& node, bool is_in_key) {
  if (is_in_key && node.is(Value::Kind::object)) node.items[1] = node.items[2] = {};
  for (std::size_t at = 0; at < node.items.size(); ++at)
    clear_state_of_keys(node.items[at], is_in_key || (node.is(Value::Kind::dict) && at % 2 == 0));
}

void withhold_attributes_of_dicts(Value& node, const std::string& prefix, std::vector<std::string>& withheld) {
  const bool is_dict_object = node.is(Value::Kind::object) && node.contents().is(Value::Kind::dict);
  if (!is_dict_object && !node.is(Value::Kind::dict) && !node.is(Value::Kind::list)) return;
  if (is_dict_object && !is_state_dict(node) && !holds_tensors(node.state())) {
    for (const std::string& name : withhold_values(node.items[1])) withheld.push_back(prefix + name);
    node.items[1] = {};
  }
  for_each_child(is_dict_object ? node.items[2] : node, [&](const Value& key, Value& child) {
    if (!child.items.empty()) withhold_attributes_of_dicts(child, concat(prefix, key_text(key), '.'), withheld);
  });
}

}  // namespace

std::vector<std::string> withhold_values(Value& tree) {
  std::vector<std::string> withheld;
  filter_values(tree, [&withheld](const std::string& name, const Value& value) {
    const std::vector<std::string_view> keys = split(name, '.');
    if (says_nothing(value) && std::all_of(keys.begin(), keys.end(), is_word)) return ValueFate::keep;
    withheld.push_back(name);
    return ValueFate::drop;
  });
  clear_state_of_keys(tree, false);
  return withheld;
}

std::vector<std::string> names_for_record(const std::vector<std::string>& withheld) {
  std::vector<std::string> recorded;
  for (const std::string& name : withheld) {
    std::string shown;
    for (const std::string_view key : split(name, '.')) {
      const bool is_index = key == "*" || key.find_first_not_of("0123456789") == std::string_view::npos;
      shown += concat(shown.empty() ? "" : ".", is_index || !is_word(key) ? "*" : key);
      // The dots that follow may be those of a path or an address.
      if (!is_index && !is_word(key)) break;
    }
    if (std::find(recorded.begin(), recorded.end(), shown) == recorded.end()) recorded.push_back(shown);
    if (recorded.size() == most_recorded_names) break;
  }
  return recorded;
}

std::vector<std::string> blank_values(Value& tree) {
  std::vector<std::string> withheld;
  withhold_attributes_of_dicts(tree, "", withheld);
  filter_values(tree, [](const std::string& /*name*/, const Value& value) {
    if (says_nothing(value)) return ValueFate::keep;
    const Value& mapping = value.is(Value::Kind::object) ? value.contents() : value;
    const bool is_nesting = mapping.is(Value::Kind::dict) || (value.is(Value::Kind::list) && has_named_parts(value));
    return is_nesting ? ValueFate::judge_parts : ValueFate::blank;
  });
  return withheld;
}

void fill_in_values(Value& tree, Value stored) {
  if (tree.is(Value::Kind::null) && !holds_tensors(stored)) {
    tree = std::move(stored);
    return;
  }
  if (tree.items.empty()) return;
  std::unordered_map<std::string, Value> stored_parts;
  for_each_child(stored, [&](const Value& key, Value& part) { stored_parts.emplace(key_text(key), std::move(part)); });
  for_each_child(tree, [&](const Value& key, Value& part) {
    if (auto found = stored_parts.extract(key_text(key))) fill_in_values(part, std::move(found.mapped()));
  });
}

}  // namespace ferry::core
