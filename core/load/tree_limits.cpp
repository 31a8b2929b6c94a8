#include "load/tree_limits.hpp"

#include "ferry/checked.hpp"
#include "ferry/tree.hpp"

namespace ferry::core {
namespace {

// With these, the limit on expansion bounds the mean length of a name only in a tree of some size.
constexpr std::uint64_t granted_values = 50'000;

struct Measure {
  std::uint64_t depth = 0;
  std::uint64_t values = 0;
  std::uint64_t name_bytes = 0;

  void add_children(const Value& node, std::uint64_t level, std::uint64_t prefix_bytes) {
    for_each_child(node, [&](const Value& key, const Value& child) {
      const std::uint64_t bytes = prefix_bytes + (key.items.empty() ? key.text.size() : key_text(key).size()) + 1;
      depth = std::max(depth, level);
      ++values;
      name_bytes = checked_add(name_bytes, prefix_bytes);
      add_children(child, level + 1, bytes);
    });
  }
};

std::uint64_t count_items(const Value& value) {
  std::uint64_t count = value.items.size();
  for (const Value& item : value.items) count += count_items(item);
  return count;
}

}  // namespace

std::uint64_t count_values(const Checkpoint& checkpoint) {
  return count_items(checkpoint.tree()) + count_items(checkpoint.metadata());
}

void check_tree(const Value& tree, const Limits& limits) {
  Measure measure;
  measure.add_children(tree, 1, 0);
  limits.check(FERRY_LIMIT_DEPTH, measure.depth, "the depth of its nesting");
  limits.check(FERRY_LIMIT_EXPANSION, measure.name_bytes / (granted_values + measure.values),
               "the expansion of its nested keys into names");
}

void check_ties(const Checkpoint& checkpoint, const Limits& limits) {
  std::uint64_t name_bytes = 0;
  for (const Tensor& tensor : checkpoint.tensors()) {
    if (tensor.tied_to != FERRY_NO_TENSOR) name_bytes += checkpoint.tensors()[tensor.tied_to].name.size();
  }
  limits.check(FERRY_LIMIT_EXPANSION, name_bytes / (granted_values + checkpoint.tensors().size()),
               "the expansion of the names that its ties repeat");
}

}  // namespace ferry::core
