#include "pieces/nesting.hpp"

#include "ferry/tree.hpp"

namespace ferry::pieces {
namespace {

using Kind = Value::Kind;

[[noreturn]] void clash(std::span<const Value> keys) {
  std::string name;
  for (const Value& key : keys) name += concat(name.empty() ? "" : ".", key_text(key));
  malformed("names clash: the saved nesting puts two things at ", quote(name));
}

}  // namespace

void Nesting::add(std::span<const Value> keys, Value leaf) {
  if (keys.empty()) malformed("the saved nesting gives an item no key");
  session_.check_limit(Limit::depth, keys.size(), "the saved nesting's depth");
  is_flat_ = is_flat_ && keys.size() == 1 && leaf.is(Kind::tensor) && keys[0] == Value::string(leaf.text);

  std::size_t node = 0;
  for (std::size_t level = 0; level < keys.size(); ++level) {
    const Value& key = keys[level];
    const bool is_last = level + 1 == keys.size();
    const Kind container = is_last ? Kind::null : keys[level + 1].is(Kind::integer) ? Kind::list : Kind::dict;
    const auto [child, is_new] = child_named_.try_emplace({node, key_text(key)}, nodes_.size());
    if (!is_new && (is_last || nodes_[child->second].container != container)) clash(keys.first(level + 1));
    if (is_new) {
      Node& parent = nodes_[node];
      if (parent.container == Kind::list && key.bits >= parent.length) {
        if (key.as_integer() < 0) malformed("the saved nesting has the list position ", key.as_integer());
        list_items_ = checked_add(list_items_, key.bits + 1 - parent.length);
        session_.check_limit(Limit::objects, list_items_, "the saved nesting's list items");
        parent.length = key.bits + 1;
      }
      parent.children.emplace_back(key, nodes_.size());
      nodes_.push_back({{}, container, {}});
    }
    node = child->second;
  }
  nodes_[node].leaf = std::move(leaf);
}

Value Nesting::take(std::size_t node) {
  Node& from = nodes_[node];
  if (from.container == Kind::null) return std::move(from.leaf);
  Value made = Value::with_items(from.container, std::vector<Value>(from.length));
  for (auto& [key, child] : from.children) {
    if (made.is(Kind::list)) {
      made.items[key.bits] = take(child);
    } else {
      made.append(std::move(key), take(child));
    }
  }
  return made;
}

Value Nesting::take_tree() {
  const std::uint64_t gaps = list_items_ - std::min<std::uint64_t>(list_items_, nodes_.size());
  session_.check_limit(Limit::expansion, gaps / 1000, "the expansion of the saved nesting by the gaps in its lists");
  return is_flat_ ? Value{} : take(0);
}

}  // namespace ferry::pieces
