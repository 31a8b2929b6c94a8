#include "model/value_filter.hpp"

#include <unordered_set>

#include "ferry/plain_values.hpp"

namespace ferry::core {
namespace {

class ValueFilter {
 public:
  explicit ValueFilter(const ValueJudge& judge) : judge_(judge) {}

  /// Returns whether the node stays.
  bool filter(Value& node, const std::string& name) const {
    const ValueFate fate = holds_tensors(node) ? ValueFate::judge_parts : judge_(name, node);
    if (fate == ValueFate::judge_parts) return filter_parts(node, name + '.');
    if (fate == ValueFate::blank) node = {};
    return fate != ValueFate::drop;
  }

  /// Returns false if the node had parts, and has lost them all.
  bool filter_parts(Value& node, const std::string& prefix) const {
    bool any_stays = false;
    std::unordered_set<const Value*> dropped;
    for_each_named_part(node, [&](const Value& key, Value& part) {
      if (part.is(Value::Kind::tensor) || filter(part, prefix + key_text(key))) {
        any_stays = true;
        return;
      }
      part = {};
      dropped.insert(&part);
    });
    if (dropped.empty()) return true;
    erase_entries(node, dropped);
    if (node.is(Value::Kind::object)) {
      for (Value& state_or_contents : node.items) erase_entries(state_or_contents, dropped);
    }
    return any_stays;
  }

 private:
  static void erase_entries(Value& dict, const std::unordered_set<const Value*>& dropped) {
    if (!dict.is(Value::Kind::dict)) return;
    Value kept = Value::dict();
    for (std::size_t at = 0; at < dict.entry_count(); ++at) {
      if (!dropped.contains(&dict.value_at(at)))
        kept.append(std::move(dict.items[2 * at]), std::move(dict.value_at(at)));
    }
    dict = std::move(kept);
  }

  const ValueJudge& judge_;
};

}  // namespace

void filter_values(Value& tree, const ValueJudge& judge) {
  const ValueFilter filter{judge};
  if (tree.is(Value::Kind::null) || tree.is(Value::Kind::tensor)) return;
  const bool is_container = tree.is(Value::Kind::dict) || has_named_parts(tree);
  const bool stays = is_container ? filter.filter_parts(tree, "") : filter.filter(tree, std::string{bare_value_name});
  if (!stays) tree = Value::dict();
}

}  // namespace ferry::core
