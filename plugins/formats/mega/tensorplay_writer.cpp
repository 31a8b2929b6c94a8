#include "tensorplay_writer.hpp"

#include <set>

#include "ferry/tree.hpp"
#include "mega/keys.hpp"
#include "models/python_json.hpp"

namespace ferry::mega {
namespace {

using Kind = Value::Kind;

/// A state dict is an OrderedDict, which TensorPlay saves as a dict.
const Value& essence_of(const Value& node) {
  return node.is(Kind::object) && (node.bits & FERRY_OBJECT_INCIDENTAL) != 0 ? node.contents() : node;
}

Value tagged(std::string_view tag, Value content) {
  Value dict = Value::dict();
  dict.append(tag, std::move(content));
  return dict;
}

/// Makes the JSON that mirrors a tree, with the nearest form for what TensorPlay has none for.
class LayoutWriter {
 public:
  explicit LayoutWriter(const CheckpointView& checkpoint) : checkpoint_(checkpoint) {}

  /// The kinds of change that were needed.
  const std::set<std::string_view>& changes() const { return changes_; }

  Value convert(const Value& given) {
    const Value& node = essence_of(given);
    switch (node.kind) {
      case Kind::tensor: return tagged("__tensor__", Value::string(first_name_of(node.text)));
      case Kind::tuple: return tagged("__tuple__", convert_items(node));
      case Kind::list: return convert_items(node);
      case Kind::dict: return convert_entries(node);
      case Kind::set: changes_.insert("sets as lists"); return convert_items(node);
      case Kind::object: changes_.insert("objects as dicts"); return convert_entries(node);
      case Kind::bytes: changes_.insert("bytes as hexadecimal text"); return node;
      case Kind::symbol: changes_.insert("classes and constants as their names"); return node;
      case Kind::string:
        if (!is_utf8(node.text)) changes_.insert("text that is not UTF-8 with replacement characters");
        return node;
      default: return node;
    }
  }

 private:
  // Each name of a tie has its bytes in the file, for megatensors. To TensorPlay they are aliases of the first.
  std::string_view first_name_of(std::string_view name) const {
    const auto index = checkpoint_.find(name);
    const auto first = index ? checkpoint_.tensor(*index).tied_to : std::nullopt;
    return first ? checkpoint_.tensor(*first).name : name;
  }

  Value convert_items(const Value& node) {
    Value list = Value::list();
    for (const Value& item : node.items) list.items.push_back(convert(item));
    return list;
  }

  Value convert_entries(const Value& node) {
    Value dict = Value::dict();
    for_each_child(node, [&](const Value& key, const Value& child) {
      if (node.is(Kind::dict) && !key.is(Kind::string)) changes_.insert("every dict key as a string");
      dict.append(key_text(key), convert(child));
    });
    if (dict.entry_count() != 1 || !is_one_of(dict.key_at(0).text, "__tensor__ __tuple__ __dict__")) return dict;
    Value pairs = Value::list();
    pairs.items.push_back(Value::list(std::move(dict.items)));
    return tagged("__dict__", std::move(pairs));
  }

  const CheckpointView& checkpoint_;
  std::set<std::string_view> changes_;
};

Value flat_tree(const CheckpointView& checkpoint) {
  Value dict = Value::dict();
  for (std::size_t index = 0; index < checkpoint.size(); ++index) {
    const std::string_view name = checkpoint.tensor(index).name;
    dict.append(name, Value::tensor(name));
  }
  return dict;
}

/// Whether the directory alone gives TensorPlay this object.
bool is_flat(const Value& given, const CheckpointView& checkpoint) {
  for (std::size_t index = 0; index < checkpoint.size(); ++index) {
    if (checkpoint.tensor(index).tied_to) return false;
  }
  const Value& tree = essence_of(given);
  for (std::size_t at = 0; tree.is(Kind::dict) && at < tree.entry_count(); ++at) {
    const Value& value = tree.value_at(at);
    if (!value.is(Kind::tensor) || tree.key_at(at) != Value::string(value.text)) return false;
  }
  return tree.is(Kind::dict) || tree.is(Kind::null);
}

/// Empty for a flat dict.
std::string layout_json(const Layout& layout) {
  const CheckpointView checkpoint = layout.checkpoint();
  Value tree = checkpoint.tree();
  if (is_flat(tree, checkpoint)) return {};
  if (tree.is(Kind::null)) tree = flat_tree(checkpoint);
  LayoutWriter writer{checkpoint};
  const Value json = writer.convert(tree);
  std::string changes;
  for (const std::string_view change : writer.changes()) changes += concat(changes.empty() ? "" : ", ", change);
  if (!changes.empty()) layout.note(concat("TensorPlay will load ", changes, "; ferry reads the original back"));
  return config::python_json(json);
}

bool is_cuda(std::string_view tag) {
  return tag == "cuda" || (tag.size() > 5 && tag.starts_with("cuda:") &&
                           tag.find_first_not_of("0123456789", 5) == std::string_view::npos);
}

/// An unlisted tensor is on the CPU.
Value devices_of(const Layout& layout) {
  const CheckpointView checkpoint = layout.checkpoint();
  Value devices = Value::dict();
  std::set<std::string_view> dropped;
  for (std::size_t index = 0; index < checkpoint.size(); ++index) {
    const TensorInfo tensor = checkpoint.tensor(index);
    if (is_cuda(tensor.location)) {
      devices.append(tensor.name, Value::string(tensor.location));
    } else if (!tensor.location.empty() && tensor.location != "cpu") {
      dropped.insert(tensor.location);
    }
  }
  if (!dropped.empty()) layout.note("MEGA stores only cpu and cuda locations; dropped the tags " + quote_some(dropped));
  return devices;
}

}  // namespace

void add_tensorplay_keys(Value& metadata, const Layout& layout, bool is_shard) {
  const std::string json = is_shard ? "" : layout_json(layout);
  metadata.append(key::container, Value::string(json.empty() ? "dict" : "tree"));
  metadata.append(key::byte_order, Value::string("little"));
  if (const Value devices = devices_of(layout); !devices.items.empty())
    metadata.append(key::devices, Value::string(config::python_json(devices)));
  if (!json.empty()) metadata.append(key::layout, Value::string(json));
}

}  // namespace ferry::mega
