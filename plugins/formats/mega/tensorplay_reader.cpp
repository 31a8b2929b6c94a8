#include "tensorplay_reader.hpp"

#include "ferry/tree.hpp"
#include "mega/keys.hpp"
#include "mega/metadata.hpp"
#include "models/python_json.hpp"

namespace ferry::mega {
namespace {

using Kind = Value::Kind;

// An alias repeats all the keys above it. The limit on expansion bounds the mean length of at least this many names.
constexpr std::uint64_t granted_names = 50'000;

/// Null if the key is absent or empty.
Value find_json(const Value& metadata, std::string_view name, const Session& session) {
  const std::string_view text = find_text(metadata, name).value_or("");
  if (text.empty()) return {};
  return within([name] { return "metadata " + quote(name); }, [&] { return config::parse_python_json(text, session); });
}

std::unordered_map<std::string, std::string> find_map(const Value& metadata, std::string_view name,
                                                      const Session& session) {
  const Value json = find_json(metadata, name, session);
  if (!json.is(Kind::null) && !json.is(Kind::dict)) malformed("metadata ", quote(name), " is not a JSON object");
  std::unordered_map<std::string, std::string> map;
  for (std::size_t at = 0; at < json.entry_count(); ++at) {
    if (!json.value_at(at).is(Kind::string)) malformed("metadata ", quote(name), " holds a value that is no string");
    map[json.key_at(at).text] = json.value_at(at).text;
  }
  return map;
}

class LayoutReader {
 public:
  LayoutReader(const std::vector<Entry>& entries, const Session& session)
      : entries_(entries), session_(session), is_named_(entries.size()) {
    for (std::size_t index = 0; index < entries.size(); ++index) {
      index_of_.emplace(entries[index].name, index);
      clashes_.emplace(entries[index].name, 0);
    }
  }

  Nesting read(Value layout) && {
    convert(layout, 0);
    for (std::size_t index = 0; index < entries_.size(); ++index) {
      if (!is_named_[index]) tensors_.emplace_back(entries_[index].name, index);
    }
    return {std::move(layout), std::move(tensors_)};
  }

 private:
  void convert(Value& node, std::uint64_t depth) {
    const std::string tag = node.is(Kind::dict) && node.entry_count() == 1 ? node.key_at(0).text : "";
    if (tag == "__tensor__") {
      node = Value::tensor(name_for(node.value_at(0)));
      return;
    }
    if (tag == "__tuple__") node = Value::tuple(items_of(node.value_at(0)));
    if (tag == "__dict__") node = dict_of(items_of(node.value_at(0)));
    if (!node.items.empty()) session_.check_limit(Limit::depth, depth + 1, "the depth of the layout");
    const std::size_t length = path_.size();
    for_each_child(node, [&](const Value& key, Value& child) {
      path_ += concat(depth == 0 ? "" : ".", key_text(key));
      convert(child, depth + 1);
      path_.resize(length);
    });
  }

  static std::vector<Value> items_of(Value& list) {
    if (!list.is(Kind::list)) malformed("a tuple or an escaped dict of the layout holds no list");
    return std::move(list.items);
  }

  static Value dict_of(std::vector<Value> pairs) {
    Value dict = Value::dict();
    for (Value& pair : pairs) {
      if (!pair.is(Kind::list) || pair.items.size() != 2) malformed("an escaped dict of the layout holds no pairs");
      dict.append(key_text(pair.items[0]), std::move(pair.items[1]));
    }
    return dict;
  }

  /// A tensor's first use has its stored name. An alias is named as TensorPlay would have named a copy.
  std::string name_for(const Value& reference) {
    const auto found = reference.is(Kind::string) ? index_of_.find(reference.text) : index_of_.end();
    if (found == index_of_.end()) malformed("the layout names the unknown tensor ", quote(key_text(reference)));
    const std::size_t index = found->second;
    std::string name = is_named_[index] ? path_ : reference.text;
    while (is_named_[index] && !clashes_.emplace(name, 0).second) name = concat(path_, '#', ++clashes_[path_]);
    if (is_named_[index]) alias_bytes_ += name.size();
    session_.check_limit(Limit::expansion, alias_bytes_ / (granted_names + entries_.size()),
                         "the expansion of the layout's keys into names");
    is_named_[index] = true;
    session_.check_limit(Limit::tensors, tensors_.size() + 1, "the number of tensors");
    tensors_.emplace_back(name, index);
    return name;
  }

  const std::vector<Entry>& entries_;
  const Session& session_;
  std::vector<bool> is_named_;
  std::unordered_map<std::string_view, std::size_t> index_of_;
  std::unordered_map<std::string, std::size_t> clashes_;  // Of each name that is taken.
  std::vector<std::pair<std::string, std::size_t>> tensors_;
  std::string path_;
  std::uint64_t alias_bytes_ = 0;
};

}  // namespace

Nesting read_nesting(const Header& header, const Session& session) {
  // Beside the core's own record of the tree, the layout is only a likeness for TensorPlay.
  const std::string_view container = header.metadata.find("ferry.tree") != nullptr
                                         ? "dict"
                                         : find_text(header.metadata, key::container).value_or("dict");
  if (container == "tree")
    return LayoutReader{header.entries, session}.read(find_json(header.metadata, key::layout, session));
  if (container == "tensor") {
    if (header.entries.size() != 1) malformed("a bare tensor is promised, but ", header.entries.size(), " are there");
    return {Value::tensor(bare_tensor_name), {{std::string{bare_tensor_name}, 0}}};
  }

  Nesting nesting;
  if (container == "list" || container == "tuple") {
    nesting.tree.kind = container == "list" ? Kind::list : Kind::tuple;
  } else if (container != "dict") {
    session.warn(concat("the TensorPlay container ", quote(container), " is unknown; the tensors are read by name"));
  }
  for (const Entry& entry : header.entries) {
    nesting.tensors.emplace_back(entry.name, nesting.tensors.size());
    if (!nesting.tree.is(Kind::null)) nesting.tree.items.push_back(Value::tensor(entry.name));
  }
  return nesting;
}

TensorPlayKeys::TensorPlayKeys(const Value& metadata, const Session& session)
    : devices_(find_map(metadata, key::devices, session)), digests_(find_map(metadata, key::checksums, session)) {
  const std::string_view order = find_text(metadata, key::byte_order).value_or("little");
  if (!is_one_of(order, "little big")) malformed("unknown byte order ", quote(order));
  is_big_endian_ = order == "big";
}

std::string_view TensorPlayKeys::device_of(const Entry& entry) const {
  const auto found = devices_.find(entry.name);
  return found == devices_.end() ? std::string_view{} : found->second;
}

std::optional<Checksum> TensorPlayKeys::checksum_of(const Entry& entry) const {
  const auto found = digests_.find(entry.name);
  if (found == digests_.end() || found->second.empty()) return std::nullopt;
  const std::string digest = from_hex(found->second);
  if (digest.size() == digest_size(ChecksumKind::sha256)) return Checksum{"sha256", digest, "its data"};
  if (digest.size() != digest_size(ChecksumKind::crc32)) malformed(quote(found->second), " is no checksum");
  return Checksum{"crc32", {digest.rbegin(), digest.rend()}, "its data"};
}

}  // namespace ferry::mega
