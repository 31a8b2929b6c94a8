#include "load/root.hpp"

#include "ferry/names.hpp"
#include "ferry/spelling.hpp"
#include "ferry/tree.hpp"
#include "model/ledger.hpp"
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

/// A bare state dict has its head beside the body's key. The head of another copy of the model, under a key of its own,
/// does not count.
std::optional<Ledger::HeadBesideRoot> head_beside(std::string_view root, const Checkpoint& checkpoint,
                                                  const std::vector<std::size_t>& moved_to) {
  const Tensor* head = nullptr;
  std::vector<const Tensor*> embeddings;
  for (std::size_t index = 0; index < moved_to.size(); ++index) {
    const Tensor& tensor = checkpoint.tensor(index);
    const models::TokenRole role = tensor.shape.size() == 2 ? models::usual_role(tensor.name) : models::TokenRole::none;
    const bool is_taken = moved_to[index] != FERRY_NO_TENSOR;
    if (role >= models::TokenRole::embedding && is_taken) embeddings.push_back(&tensor);
    if (role != models::TokenRole::head || is_taken) continue;
    const std::string_view module = std::string_view{tensor.name}.substr(0, tensor.name.rfind('.'));
    if (root.starts_with(module.substr(0, module.rfind('.') + 1))) head = &tensor;
  }
  if (head == nullptr) return std::nullopt;
  const auto embedding = std::find_if(embeddings.begin(), embeddings.end(),
                                      [head](const Tensor* one) { return one->shape == head->shape; });
  return {{*head, embedding == embeddings.end() ? std::nullopt : std::optional{**embedding}}};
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
  Ledger& ledger = record_moves(checkpoint, *selected, moved_to, "root");
  for (Ledger::DroppedTie& tie : ledger.dropped_ties) tie.name = without_root(tie.name, root);
  ledger.head_beside_root = head_beside(root, checkpoint, moved_to);
  return selected;
}

std::vector<std::string> likely_roots(const Checkpoint& checkpoint) {
  std::vector<std::string> roots;
  collect_roots(checkpoint.tree(), "", 1, roots);
  return roots;
}

}  // namespace ferry::core
