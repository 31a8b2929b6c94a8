#include "merged_tree.hpp"

#include <set>
#include <unordered_map>

#include "ferry/tree.hpp"

namespace ferry::dtensor {
namespace {

std::string child_name(const std::string& parent, const Value& key) {
  return parent.empty() ? key_text(key) : concat(parent, '.', key_text(key));
}

}  // namespace

template <class OnClash>
void MergedTree::merge(Value& kept, Value other, const std::string& name, const OnClash& on_clash) {
  using enum Value::Kind;
  const bool is_alike = kept.kind == other.kind && kept.text == other.text;
  if (is_alike && (kept.is(tensor) || kept == other)) return;
  if (is_alike && kept.is(dict)) {
    std::unordered_map<std::string, std::size_t> entry_of;
    for (std::size_t at = 0; at < kept.entry_count(); ++at) entry_of.emplace(key_text(kept.key_at(at)), at);
    for (std::size_t at = 0; at < other.entry_count(); ++at) {
      const Value& key = other.key_at(at);
      if (const auto found = entry_of.find(key_text(key)); found != entry_of.end()) {
        merge(kept.value_at(found->second), std::move(other.value_at(at)), child_name(name, key), on_clash);
      } else {
        kept.append(key, std::move(other.value_at(at)));
      }
    }
  } else if (is_alike && kept.is(object) && (name.empty() || holds_tensors(kept))) {
    // An object's arguments, state and contents add nothing to the names inside them.
    for (std::size_t at = 0; at < kept.items.size(); ++at) {
      Value& part = kept.items[at];
      if (part.is(null)) part = other.items[at];
      if (!other.items[at].is(null)) merge(part, std::move(other.items[at]), name, on_clash);
    }
  } else if (is_alike && (kept.is(list) || kept.is(tuple)) && (holds_tensors(kept) || holds_tensors(other))) {
    for (std::size_t at = 0; at < other.items.size(); ++at) {
      if (at == kept.items.size()) {
        kept.items.push_back(std::move(other.items[at]));
      } else {
        merge(kept.items[at], std::move(other.items[at]), child_name(name, Value::unsigned_integer(at)), on_clash);
      }
    }
  } else {
    on_clash(kept, name);
  }
}

void MergedTree::add(Value tree, const Source& file, bool is_chosen) {
  if (is_chosen) {
    chosen_ = std::move(tree);
  } else if (others_.is(Value::Kind::null)) {
    others_ = std::move(tree);
    first_file_ = file;
  } else if (!tree.is(Value::Kind::null)) {
    merge(others_, std::move(tree), "", [&](Value& kept, const std::string& name) {
      if (!kept.is(Value::Kind::tensor)) kept = Value::tensor(name.empty() ? bare_tensor_name : name);
      clashes_.try_emplace(kept.text, file);
    });
  }
}

Value MergedTree::take(pieces::Differences& differences) {
  Value tree = std::move(chosen_);
  std::set<std::string> settled;
  if (tree.is(Value::Kind::null)) {
    tree = std::move(others_);
  } else if (!others_.is(Value::Kind::null)) {
    for_each_tensor(tree, [&](const Value& node) { settled.insert(node.text); });
    merge(tree, std::move(others_), "", [](Value& /*kept*/, const std::string& /*name*/) {});
  }
  for_each_tensor(tree, [&](const Value& node) {
    const auto clash = clashes_.find(node.text);
    if (clash != clashes_.end() && !settled.contains(node.text)) differences.add(node.text, first_file_, clash->second);
  });
  return tree;
}

}  // namespace ferry::dtensor
