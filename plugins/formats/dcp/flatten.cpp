#include "flatten.hpp"

#include <unordered_set>

#include "ferry/tree.hpp"

namespace ferry::dcp {
namespace {

const Value* mapping_in(const Value& node) {
  const Value& dict = node.is(Value::Kind::object) ? node.contents() : node;
  return dict.is(Value::Kind::dict) ? &dict : nullptr;
}

/// torch enters dicts, and the lists that lead to a dict or a tensor. It never enters a tuple.
bool is_entered(const Value& node) {
  const auto leads_on = [](const Value& item) { return item.is(Value::Kind::tensor) || is_entered(item); };
  return mapping_in(node) != nullptr ||
         (node.is(Value::Kind::list) && std::any_of(node.items.begin(), node.items.end(), leads_on));
}

class Flattener {
 public:
  explicit Flattener(const Layout& layout)
      : session_(layout), checkpoint_(layout.checkpoint()), is_placed_(checkpoint_.size()) {}

  std::vector<Leaf> run() && {
    const Value tree = checkpoint_.tree();
    const Value* mapping = mapping_in(tree);
    const std::unordered_set<std::string> top_keys = enter(mapping != nullptr ? *mapping : tree, "", false);
    const bool has_nesting = !tree.is(Value::Kind::null) && !tree.is(Value::Kind::tensor);
    if (has_nesting && mapping == nullptr) session_.note("torch needs a dict at the top, and will see one");

    std::vector<std::string_view> moved;
    for (std::size_t index = 0; index < is_placed_.size(); ++index) {
      if (is_placed_[index]) continue;
      const std::string name{moved.emplace_back(checkpoint_.tensor(index).name)};
      if (top_keys.contains(name))
        throw Error(Errc::unsupported, concat("tensor ", quote(name), " has the name of another part of the nesting"));
      keys_ = {Value::string(name)};
      add_leaf(name, Value::tensor(name));
    }
    if (has_nesting && !moved.empty())
      session_.warn("torch will see at the top the tensors that are not named for their place: " + quote_some(moved));
    if (!left_out_.empty()) session_.warn("torch will not see what has the name of another: " + quote_some(left_out_));
    if (!empty_.empty()) session_.note("as after its own save, torch will not see the empty " + quote_some(empty_));
    return std::move(leaves_);
  }

 private:
  /// Returns the keys as torch will see them.
  std::unordered_set<std::string> enter(const Value& container, const std::string& prefix, bool is_list) {
    std::unordered_set<std::string> texts;
    for_each_child(container, [&](const Value& key, const Value& child) {
      const std::string text = key_text(key);
      if (!texts.insert(text).second) return left_out_.push_back(prefix + text);
      if (!is_list && !key.is(Value::Kind::string))
        session_.note("as after its own save, torch will see all keys as strings");
      keys_.push_back(is_list ? key : Value::string(text));
      visit(child, prefix + text);
      keys_.pop_back();
    });
    return texts;
  }

  void visit(const Value& node, const std::string& name) {
    // megatron-core pickles its objects whole, under names such as "common_state/shard_0_1".
    if (!is_entered(node) || name.find("/shard_") != std::string::npos) return add_leaf(name, node);
    const Value* mapping = mapping_in(node);
    if (mapping != nullptr && mapping->items.empty()) empty_.push_back(name);
    enter(mapping != nullptr ? *mapping : node, name + '.', mapping == nullptr);
  }

  /// A reader names a tensor for its place, so one that has another name gives way to None.
  void settle_tensors(Value& node, const std::string& name) {
    if (node.is(Value::Kind::tensor)) {
      const auto index = node.text == name ? checkpoint_.find(name) : std::nullopt;
      if (!index || is_placed_[*index]) node = {};
      if (index) is_placed_[*index] = true;
    }
    for_each_child(node, [&](const Value& key, Value& child) {
      if (child.is(Value::Kind::tensor) || !child.items.empty())
        settle_tensors(child, concat(name, '.', key_text(key)));
    });
  }

  void add_leaf(const std::string& name, Value value) {
    const bool was_tensor = value.is(Value::Kind::tensor);
    const auto index = checkpoint_.find(name);
    if (names_.contains(name) || (index && !was_tensor)) return left_out_.push_back(name);
    settle_tensors(value, name);
    if (was_tensor && !value.is(Value::Kind::tensor)) return;
    names_.insert(name);
    Entry entry{name, keys_};
    if (was_tensor && index) {
      const TensorInfo tensor = checkpoint_.tensor(*index);
      entry.dtype = tensor.dtype;
      entry.shape.assign(tensor.shape.begin(), tensor.shape.end());
    }
    leaves_.push_back({std::move(entry), std::move(value)});
  }

  const Session& session_;
  CheckpointView checkpoint_;
  std::vector<bool> is_placed_;
  std::vector<Value> keys_;
  std::vector<Leaf> leaves_;
  std::unordered_set<std::string> names_;
  std::vector<std::string> left_out_;
  std::vector<std::string> empty_;
};

}  // namespace

std::vector<Leaf> flatten(const Layout& layout) { return Flattener{layout}.run(); }

}  // namespace ferry::dcp
