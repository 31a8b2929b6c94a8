#include "model/reconcile.hpp"

#include "ferry/tree.hpp"

namespace ferry::core {
namespace {

using Kind = Value::Kind;

/// A dict loses the entry. Anywhere else the tensor becomes null, so that later items keep their indices.
void remove_missing(Value& node, const Checkpoint& checkpoint) {
  const auto is_missing = [&](const Value& value) {
    return value.is(Kind::tensor) && checkpoint.find(value.text) == FERRY_NO_TENSOR;
  };
  if (is_missing(node)) node = {};
  if (node.is(Kind::dict)) {
    Value kept = Value::dict();
    for (std::size_t at = 0; at < node.entry_count(); ++at) {
      if (!is_missing(node.value_at(at))) kept.append(std::move(node.items[2 * at]), std::move(node.value_at(at)));
    }
    node = std::move(kept);
  }
  for (Value& item : node.items) remove_missing(item, checkpoint);
}

Value* dict_in(Value& node) {
  Value& dict = node.is(Kind::object) ? node.items[2] : node;
  return dict.is(Kind::dict) ? &dict : nullptr;
}

/// Puts each tensor in the deepest dict that its name leads to. The first `skip` bytes of the names lead to `dict`.
void adopt(Value& dict, const std::vector<std::string_view>& names, std::size_t skip) {
  std::unordered_map<std::string, std::size_t> entry_of;
  // Trying every dot of a long name would take quadratic time.
  std::set<std::size_t> lengths;
  for (std::size_t at = 0; at < dict.entry_count(); ++at)
    lengths.insert(entry_of.insert_or_assign(key_text(dict.key_at(at)), at).first->first.size());
  const auto dict_above = [&](const std::string& key) -> std::optional<std::size_t> {
    for (auto length = lengths.begin(); length != lengths.end() && *length < key.size(); ++length) {
      const auto child = key[*length] == '.' ? entry_of.find(key.substr(0, *length)) : entry_of.end();
      if (child != entry_of.end() && dict_in(dict.value_at(child->second)) != nullptr) return child->second;
    }
    return std::nullopt;
  };

  std::map<std::size_t, std::vector<std::string_view>> passed_down;
  for (const std::string_view name : names) {
    const std::string key{name.substr(skip)};
    if (const auto child = dict_above(key)) {
      passed_down[*child].push_back(name);
      continue;
    }
    const auto taken = entry_of.find(key);
    if (taken == entry_of.end()) {
      dict.append(key, Value::tensor(name));
    } else if (Value& old = dict.value_at(taken->second);
               old.items.empty() && !holds_tensors(old) && dict_in(old) == nullptr) {
      old = Value::tensor(name);
    } else {
      malformed("names clash: tensor ", quote(name), " has the name of another part of the tree");
    }
  }
  for (const auto& [entry, deeper] : passed_down) {
    adopt(*dict_in(dict.value_at(entry)), deeper, skip + key_text(dict.key_at(entry)).size() + 1);
  }
}

Value as_dict(Value tree) {
  if (dict_in(tree) != nullptr) return tree;
  Value dict = Value::dict();
  if (tree.is(Kind::tensor)) dict.append(tree.text, tree);
  for_each_child(tree, [&dict](const Value& key, Value& child) { dict.append(key, std::move(child)); });
  return dict;
}

}  // namespace

TreeChanges reconcile_tree(Checkpoint& checkpoint) {
  TreeChanges changes;
  if (checkpoint.tree().is(Kind::null)) return changes;
  std::vector<bool> is_named(checkpoint.tensors().size());
  for_each_tensor(checkpoint.tree(), [&](const Value& node) {
    const std::size_t index = checkpoint.find(node.text);
    if (index == FERRY_NO_TENSOR) return changes.removed.push_back(node.text);
    is_named[index] = true;
  });
  for (std::size_t index = 0; index < is_named.size(); ++index) {
    if (!is_named[index]) changes.added.push_back(checkpoint.tensor(index).name);
  }
  if (changes.removed.empty() && changes.added.empty()) return changes;

  Value tree = checkpoint.tree();
  remove_missing(tree, checkpoint);
  if (!changes.added.empty()) {
    tree = as_dict(std::move(tree));
    adopt(*dict_in(tree), {changes.added.begin(), changes.added.end()}, 0);
  }
  checkpoint.set_tree(std::move(tree));
  return changes;
}

}  // namespace ferry::core
