#include "edit/rearrange.hpp"

#include "ferry/plain_values.hpp"

namespace ferry::core {
namespace {

using Kind = Value::Kind;

/// Keeps each tensor's place spelling its name. A renamed one stays in its dict if its name still leads there, and
/// else rises to the nearest dict that it does lead to. A container that loses all that it held goes too.
class TreeFollower {
 public:
  TreeFollower(const Checkpoint& source, const NewNames& names) : source_(source), names_(names) {}

  Value follow(Value tree) {
    std::vector<Value> risen;
    if (!follow(tree, "", risen)) tree = Value::dict();
    if (risen.empty()) return tree;
    // The root was no dict.
    Value root = Value::dict();
    for_each_child(tree, [&root](const Value& key, Value& child) {
      if (!child.is(Kind::null)) root.append(key, std::move(child));
    });
    place(root, "", risen, risen);
    require_distinct_keys(root);
    return root;
  }

 private:
  /// Returns whether the node stays. `path` is empty or ends with a dot.
  bool follow(Value& node, const std::string& path, std::vector<Value>& risen) {
    if (node.is(Kind::tensor)) return follow_tensor(node, risen);
    if (node.items.empty()) return true;
    if (node.is(Kind::dict)) return follow_dict(node, path, risen);
    if (node.is(Kind::object)) return follow_object(node, path, risen);
    bool has_lost = false;
    for (std::size_t at = 0; at < node.items.size(); ++at) {
      if (follow_child(node.items[at], path, Value::integer(std::int64_t(at)), risen)) continue;
      // Null, so that later items keep their indices.
      node.items[at] = {};
      has_lost = true;
    }
    return !has_lost || holds_anything(node);
  }

  bool follow_object(Value& object, const std::string& path, std::vector<Value>& risen) {
    bool has_lost = false;
    for (Value& part : object.items) {
      if (follow(part, path, risen)) continue;
      if (part.is(Kind::tensor)) part = {};
      has_lost = true;
    }
    return !has_lost || holds_anything(object);
  }

  static bool holds_anything(const Value& container) {
    bool holds = false;
    for_each_named_part(container,
                        [&holds](const Value& /*key*/, const Value& part) { holds |= !part.is(Kind::null); });
    return holds;
  }

  bool follow_child(Value& child, const std::string& path, const Value& key, std::vector<Value>& risen) {
    return follow(child, child.items.empty() ? path : concat(path, key_text(key), '.'), risen);
  }

  bool follow_tensor(Value& node, std::vector<Value>& risen) const {
    const std::size_t index = source_.find(node.text);
    if (index == FERRY_NO_TENSOR || !names_[index]) return false;
    if (*names_[index] == node.text) return true;
    risen.push_back(Value::tensor(*names_[index], node.bits));
    return false;
  }

  bool follow_dict(Value& dict, const std::string& path, std::vector<Value>& risen) {
    Value old = std::exchange(dict, Value::dict());
    std::vector<Value> arrived;
    for (std::size_t at = 0; at < old.entry_count(); ++at) {
      if (follow_child(old.value_at(at), path, old.key_at(at), arrived))
        dict.append(std::move(old.items[2 * at]), std::move(old.value_at(at)));
      place(dict, path, arrived, risen);
    }
    require_distinct_keys(dict);
    return !dict.items.empty();
  }

  static void place(Value& dict, const std::string& path, std::vector<Value>& tensors, std::vector<Value>& risen) {
    for (Value& tensor : tensors) {
      if (tensor.text.size() > path.size() && tensor.text.starts_with(path)) {
        Value key = Value::string(std::string_view{tensor.text}.substr(path.size()));
        dict.append(std::move(key), std::move(tensor));
      } else {
        risen.push_back(std::move(tensor));
      }
    }
    tensors.clear();
  }

  /// Two tensors with one key would have had one name, so only the other values need looking at.
  static void require_distinct_keys(const Value& dict) {
    std::set<std::string> taken;
    for (std::size_t at = 0; at < dict.entry_count(); ++at) {
      if (!dict.value_at(at).is(Kind::tensor)) taken.insert(key_text(dict.key_at(at)));
    }
    for (std::size_t at = 0; at < dict.entry_count() && !taken.empty(); ++at) {
      if (!dict.value_at(at).is(Kind::tensor) || !taken.contains(key_text(dict.key_at(at)))) continue;
      throw Error(Errc::invalid_argument,
                  concat("names collide: ", quote(dict.value_at(at).text), " is also a part of the tree"),
                  "rename it to something else");
    }
  }

  const Checkpoint& source_;
  const NewNames& names_;
};

}  // namespace

std::vector<std::size_t> moves_of(const NewNames& names) {
  std::vector<std::size_t> moved_to;
  moved_to.reserve(names.size());
  std::size_t count = 0;
  for (const auto& name : names) moved_to.push_back(name ? count++ : FERRY_NO_TENSOR);
  return moved_to;
}

std::unique_ptr<Checkpoint> rearranged(const Checkpoint& source, const NewNames& names,
                                       const std::shared_ptr<Arena>& arena) {
  return rearranged(source, source.tree(), names, arena);
}

std::unique_ptr<Checkpoint> rearranged(const Checkpoint& source, Value tree, const NewNames& names,
                                       const std::shared_ptr<Arena>& arena) {
  auto made = source.without_tensors(arena);
  for (std::size_t index = 0; index < names.size(); ++index) {
    const std::optional<std::string>& name = names[index];
    if (!name) continue;
    Tensor tensor = source.tensor(index);
    if (made->find(*name) != FERRY_NO_TENSOR) {
      const auto first = std::size_t(std::find(names.begin(), names.end(), name) - names.begin());
      throw Error(Errc::invalid_argument,
                  concat("names collide: ", quote(source.tensor(first).name), " and ", quote(tensor.name),
                         " would both be called ", quote(*name)),
                  "narrow the rule, or leave one out with --exclude");
    }
    tensor.name = *name;
    made->add(std::move(tensor));
  }
  made->set_tree(TreeFollower{source, names}.follow(std::move(tree)));
  made->find_ties();
  return made;
}

}  // namespace ferry::core
