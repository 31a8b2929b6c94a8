#include "assembly.hpp"

#include "ferry/tree.hpp"

namespace ferry::dcp {
namespace {

std::string inner_name(const std::string& holder_name, const Value& holder, std::string_view name) {
  return holder.is(Value::Kind::tensor) && holder.text == name ? holder_name : concat(holder_name, '.', name);
}

}  // namespace

Value Assembly::read_value(const Entry& entry, const Place& place, DataFiles& files) {
  auto read = within([&] { return "value " + quote(entry.name); }, [&] { return files.read_value(place); });
  if (Value* bytes = std::get_if<Value>(&read)) {
    catalog_.warn(concat("value ", quote(entry.name), " is not what torch.save writes, and was kept as bytes"));
    return std::move(*bytes);
  }
  auto& child = std::get<ChildCheckpoint>(read);
  Value tree = child.tree();
  for_each_tensor(tree, [&](Value& node) { node.text = inner_name(entry.name, tree, node.text); });
  if (child.size() > 0) holders_.emplace_back(entry.name, std::move(child));
  return tree;
}

void Assembly::add(Metadata metadata, const Source& file) {
  // What the tree gains from each entry. Nothing, for one that is known already or a value outside the root.
  std::vector<std::optional<Value>> leaves(metadata.entries.size());
  for (std::size_t index = 0; index < leaves.size(); ++index) {
    const Entry& entry = metadata.entries[index];
    const bool is_wanted = catalog_.wants_tensor(entry.name);
    const bool is_new = names_.insert(entry.name).second;
    if (is_new && (entry.dtype || is_wanted)) leaves[index] = Value::tensor(entry.name);
    if (!entry.dtype) continue;
    if (is_wanted) collector_.declare(entry.name, *entry.dtype, entry.shape, file);
    if (!is_wanted && is_new) catalog_.add_tensor({entry.name, *entry.dtype, entry.shape, {}, false});
  }

  std::stable_sort(metadata.items.begin(), metadata.items.end(),
                   [](const Item& one, const Item& other) { return one.place < other.place; });
  DataFiles files{catalog_, folder_};
  for (const Item& item : metadata.items) {
    const Entry& entry = metadata.entries[item.entry];
    if (!entry.dtype) {
      if (leaves[item.entry]) leaves[item.entry] = read_value(entry, item.place, files);
    } else if (catalog_.wants_tensor(entry.name)) {
      files.add_piece(item.place, {entry.name, *entry.dtype, item.origin, item.extent, entry.shape}, collector_);
    }
  }

  for (std::size_t index = 0; index < leaves.size(); ++index) {
    if (auto& leaf = leaves[index]) nesting_.add(metadata.entries[index].keys, std::move(*leaf));
  }
  for (std::size_t at = 0; at < metadata.strings.entry_count(); ++at)
    catalog_.set_metadata(metadata.strings.key_at(at).text, metadata.strings.value_at(at));
}

void Assembly::finish() {
  collector_.move_to(catalog_);
  for (const auto& [name, child] : holders_) {
    const Value tree = child.tree();
    for (std::size_t index = 0; index < child.size(); ++index)
      catalog_.copy_tensor(child, index, inner_name(name, tree, child.tensor(index).name));
  }
  catalog_.set_tree(nesting_.take_tree());
}

}  // namespace ferry::dcp
