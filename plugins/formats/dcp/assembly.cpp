#include "assembly.hpp"

#include "ferry/tree.hpp"
#include "pieces/nesting.hpp"

namespace ferry::dcp {
namespace {

std::string inner_name(const std::string& holder_name, const Value& holder, std::string_view name) {
  return holder.is(Value::Kind::tensor) && holder.text == name ? holder_name : concat(holder_name, '.', name);
}

/// For each entry, whether the file has all of it. A rank lists no chunk of a cut tensor in which it has no share.
std::vector<bool> find_uncut(const Metadata& metadata) {
  std::vector<bool> is_uncut;
  is_uncut.reserve(metadata.entries.size());
  for (const Entry& entry : metadata.entries) is_uncut.push_back(!entry.dtype || element_count(entry.shape) == 0);
  for (const Item& item : metadata.items) {
    if (item.extent == metadata.entries[item.entry].shape) is_uncut[item.entry] = true;
  }
  return is_uncut;
}

bool have_equal_tensors(const std::optional<ChildCheckpoint>& one, const std::optional<ChildCheckpoint>& other) {
  if (!one || !other) return one.has_value() == other.has_value();
  if (one->size() != other->size()) return false;
  for (std::size_t index = 0; index < one->size(); ++index) {
    if (!is_same_tensor(*one, index, *other, index)) return false;
  }
  return true;
}

}  // namespace

Assembly::Known* Assembly::admit(const Entry& entry, bool is_uncut, const Source& file, bool is_chosen) {
  const bool is_wanted = catalog_.wants_tensor(entry.name);
  const auto found = by_name_.find(entry.name);
  Known* known = found == by_name_.end() ? nullptr : found->second;
  if (known == nullptr) {
    known = &known_.emplace_back(Known{entry, file, is_chosen, is_uncut});
    by_name_.emplace(known->entry.name, known);
    if (entry.dtype && !is_wanted) catalog_.add_tensor({entry.name, *entry.dtype, entry.shape, {}, false});
    if (entry.dtype && has_replicas_) cuts_[entry.name].declare(entry.shape);
  } else if (entry.dtype != known->entry.dtype || entry.shape != known->entry.shape) {
    // Pieces of one tensor that disagree on the whole are damage, which the collector reports.
    if (!is_wanted || !entry.dtype || !known->entry.dtype || (is_uncut && known->is_uncut)) {
      if (!known->is_chosen) differences_.add(entry.name, known->file, file);
      return nullptr;
    }
  }
  if (entry.dtype && is_wanted) collector_.declare(entry.name, *entry.dtype, entry.shape, file);
  return known;
}

void Assembly::add_piece(Known& known, const Item& item, DataFiles& files, bool is_chosen) {
  const Entry& entry = known.entry;
  const pieces::Piece piece{entry.name, entry.dtype.value_or(Dtype{}), item.origin, item.extent, entry.shape};
  std::optional<pieces::Replica> replica;
  if (catalog_.wants_tensor(entry.name)) replica = files.find_piece(item.place, piece);
  if (has_replicas_) {
    const auto [first, is_new] = known.boxes.try_emplace({item.origin, item.extent}, HeldBox{replica, is_chosen});
    const HeldBox& held = first->second;
    if (is_new) {
      cuts_[entry.name].add(piece);
    } else {
      const bool is_open = replica && held.replica && !held.is_chosen && !differences_.contains(entry.name);
      if (is_open && !pieces::are_equal(*held.replica, *replica, catalog_))
        differences_.add(entry.name, held.replica->source, replica->source);
      return;
    }
  }
  if (replica) collector_.add(piece, replica->chunk());
}

Assembly::PlainValue Assembly::read_value(const std::string& name, const Place& place, DataFiles& files) {
  auto read = within([&] { return "value " + quote(name); }, [&] { return files.read_value(place); });
  if (Value* bytes = std::get_if<Value>(&read)) {
    catalog_.warn(concat("value ", quote(name), " is not what torch.save writes, and was kept as bytes"));
    return {std::move(*bytes)};
  }
  auto& child = std::get<ChildCheckpoint>(read);
  PlainValue value{child.tree()};
  if (child.size() > 0) value.holder.emplace(std::move(child));
  return value;
}

void Assembly::add_value(Known& known, const Place& place, DataFiles& files, const Source& file) {
  const std::string& name = known.entry.name;
  if (!catalog_.wants_tensor(name) || (known.value && (known.is_chosen || differences_.contains(name)))) return;
  PlainValue value = read_value(name, place, files);
  if (!known.value) {
    known.value = std::move(value);
  } else if (value.tree != known.value->tree || !have_equal_tensors(value.holder, known.value->holder)) {
    differences_.add(name, known.file, file);
  }
}

void Assembly::add(Metadata metadata, const Source& file, bool is_chosen) {
  const std::vector<bool> is_uncut = find_uncut(metadata);
  std::vector<Known*> admitted;
  admitted.reserve(is_uncut.size());
  for (std::size_t index = 0; index < is_uncut.size(); ++index)
    admitted.push_back(admit(metadata.entries[index], is_uncut[index], file, is_chosen));

  std::stable_sort(metadata.items.begin(), metadata.items.end(),
                   [](const Item& one, const Item& other) { return one.place < other.place; });
  DataFiles files{catalog_, folder_};
  for (const Item& item : metadata.items) {
    Known* known = admitted[item.entry];
    if (known == nullptr) continue;
    known->entry.dtype ? add_piece(*known, item, files, is_chosen) : add_value(*known, item.place, files, file);
  }
  for (std::size_t at = 0; at < metadata.strings.entry_count(); ++at)
    catalog_.set_metadata(metadata.strings.key_at(at).text, metadata.strings.value_at(at));
}

void Assembly::add_listed_value(std::string_view name, ChildCheckpoint value, const Source& file) {
  if (!catalog_.wants_tensor(name)) return;
  Known& known = known_.emplace_back(Known{{std::string{name}, {Value::string(name)}}, file, false, true});
  known.value = PlainValue{Value::list({value.tree()}), std::move(value)};
}

std::optional<Value> Assembly::take_leaf(Known& known) {
  const std::string& name = known.entry.name;
  if (known.entry.dtype) return Value::tensor(name);
  if (!known.value) return std::nullopt;
  if (differences_.contains(name)) {
    differences_.add_stand_in(name, catalog_);
    return Value::tensor(name);
  }
  Value& tree = known.value->tree;
  if (const auto& holder = known.value->holder) {
    for (std::size_t index = 0; index < holder->size(); ++index)
      catalog_.copy_tensor(*holder, index, inner_name(name, tree, holder->tensor(index).name));
  }
  for_each_tensor(tree, [&](Value& node) { node.text = inner_name(name, tree, node.text); });
  return std::move(tree);
}

void Assembly::finish() {
  collector_.move_to(catalog_);
  pieces::Nesting nesting{catalog_};
  for (Known& known : known_) {
    if (auto leaf = take_leaf(known)) nesting.add(known.entry.keys, std::move(*leaf));
  }
  catalog_.set_tree(nesting.take_tree());
  differences_.refuse(catalog_);
}

}  // namespace ferry::dcp
