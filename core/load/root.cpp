#include "load/root.hpp"

#include "ferry/names.hpp"
#include "ferry/spelling.hpp"
#include "ferry/tree.hpp"
#include "model/ledger.hpp"
#include "models/layers.hpp"
#include "models/layouts.hpp"
#include "models/names.hpp"

namespace ferry::core {
namespace {

constexpr int deepest_likely_root = 2;

// A key may hold dots itself, so each child that fits is tried.
const Value* find_subtree(const Value& node, std::string_view path) {
  const Value* found = nullptr;
  for_each_child(node, [&](const Value& key, const Value& child) {
    if (found != nullptr) return;
    const std::string text = key_text(key);
    if (text == path) found = &child;
    if (is_under(path, text)) found = find_subtree(child, path.substr(text.size() + 1));
  });
  return found;
}

std::string without_root(const std::string& name, std::string_view root) {
  if (name == root) return std::string{bare_tensor_name};
  return is_under(name, root) ? name.substr(root.size() + 1) : name;
}

[[noreturn]] void no_such_root(const Checkpoint& checkpoint, std::string_view root) {
  const auto depth = std::size_t(std::count(root.begin(), root.end(), '.')) + 1;
  std::set<std::string> prefixes;
  for (const Tensor& tensor : checkpoint.tensors()) {
    std::size_t end = 0;
    for (std::size_t level = 0; level < depth && end != std::string::npos; ++level)
      end = tensor.name.find('.', end + 1);
    prefixes.insert(tensor.name.substr(0, end));
  }
  throw Error(Errc::not_found, "there are no tensors under the root " + quote(root),
              choice_hint(root, {prefixes.begin(), prefixes.end()}));
}

/// A head that is left out may be a tied one, which only its values can show.
Ledger::Root record_of(std::string_view root, const Checkpoint& checkpoint, const std::vector<std::size_t>& moved_to) {
  const auto matrices = [&](bool is_taken) {
    std::vector<const Tensor*> found;
    for (std::size_t index = 0; index < moved_to.size(); ++index) {
      const Tensor& tensor = checkpoint.tensor(index);
      if ((moved_to[index] != FERRY_NO_TENSOR) == is_taken && tensor.shape.size() == 2 &&
          !models::is_trainer_state(tensor.name) &&
          !models::layer_of(is_taken ? without_root(tensor.name, root) : tensor.name))
        found.push_back(&tensor);
    }
    return found;
  };
  Ledger::Root record{std::string{root}, {}, {}};
  std::set<Shape> shapes;
  for (const Tensor* tensor : matrices(false)) shapes.insert(record.matrices_outside.emplace_back(*tensor).shape);
  if (shapes.empty()) return record;
  for (const Tensor* tensor : matrices(true)) {
    if (shapes.contains(tensor->shape)) record.matrices_inside.push_back(*tensor);
  }
  return record;
}

void collect_roots(const Value& node, const std::string& prefix, int depth, std::vector<std::string>& roots) {
  for_each_child(node, [&](const Value& key, const Value& child) {
    if (child.items.empty() || !key.is(Value::Kind::string) || models::is_optimizer_key(key.text)) return;
    std::size_t tensors = 0;
    for_each_tensor(child, [&tensors](const Value& /*tensor*/) { ++tensors; });
    if (tensors == 0) return;
    if (models::is_weights_key(key.text)) roots.push_back(prefix + key.text);
    if (depth < deepest_likely_root) collect_roots(child, prefix + key.text + '.', depth + 1, roots);
  });
}

}  // namespace

std::unique_ptr<Checkpoint> select_root(const Checkpoint& checkpoint, std::string_view root) {
  const Value* subtree = find_subtree(checkpoint.tree(), root);
  Value tree = subtree != nullptr ? *subtree : Value{};
  std::set<std::string> in_subtree;
  for_each_tensor(tree, [&](Value& node) {
    in_subtree.insert(node.text);
    node.text = without_root(node.text, root);
  });

  auto selected = checkpoint.without_tensors();
  selected->set_tree(std::move(tree));
  std::vector<std::size_t> moved_to;
  for (const Tensor& tensor : checkpoint.tensors()) {
    const bool is_taken = in_subtree.contains(tensor.name) || tensor.name == root || is_under(tensor.name, root);
    moved_to.push_back(is_taken ? selected->tensors().size() : FERRY_NO_TENSOR);
    if (!is_taken) continue;
    Tensor renamed = tensor;
    renamed.name = without_root(tensor.name, root);
    selected->add(std::move(renamed));
  }
  if (selected->tensors().empty()) no_such_root(checkpoint, root);
  selected->find_ties();
  std::erase_if(selected->withheld_values, [root](const std::string& name) { return !is_under(name, root); });
  for (std::string& name : selected->withheld_values) name = without_root(name, root);
  Ledger& ledger = record_moves(checkpoint, *selected, moved_to, dropped_by_root);
  for (Ledger::DroppedTie& tie : ledger.dropped_ties) tie.name = without_root(tie.name, root);
  ledger.root = record_of(root, checkpoint, moved_to);
  return selected;
}

std::vector<std::string> likely_roots(const Checkpoint& checkpoint) {
  std::vector<std::string> roots;
  collect_roots(checkpoint.tree(), "", 1, roots);
  return roots;
}

}  // namespace ferry::core
