#include "loader.hpp"

#include <map>
#include <unordered_map>

#include "config/config.hpp"
#include "folder.hpp"
#include "mega/python_json.hpp"
#include "mega_index.hpp"

namespace ferry::index {
namespace {

// A writer works these out anew.
constexpr std::string_view structural_keys = "total_size total_parameters";

/// Merges metadata from several files, of which the first has the say.
class MergedMetadata {
 public:
  explicit MergedMetadata(Catalog& catalog) : catalog_(catalog) {}

  void add(const Value& dict, std::string_view left_out = {}) {
    for (std::size_t at = 0; dict.is(Value::Kind::dict) && at < dict.entry_count(); ++at) {
      const std::string& key = dict.key_at(at).text;
      if (is_one_of(key, left_out)) continue;
      const auto [first, is_new] = values_.try_emplace(key, dict.value_at(at));
      if (is_new) catalog_.set_metadata(key, first->second);
      // An index repeats the typed values of its shards as JSON, which has no widths.
      if (first->second != dict.value_at(at) &&
          mega::python_json(first->second) != mega::python_json(dict.value_at(at)))
        catalog_.warn(concat("the files disagree on metadata ", quote(key), "; kept the first"));
    }
  }

 private:
  Catalog& catalog_;
  std::map<std::string, Value> values_;
};

struct Shard {
  std::string name;
  ChildCheckpoint checkpoint;
  std::vector<bool> is_listed;
};

void warn_of_unlisted(const Shard& shard, const Session& session) {
  std::vector<std::string_view> names;
  for (std::size_t index = 0; index < shard.is_listed.size(); ++index) {
    if (!shard.is_listed[index]) names.push_back(shard.checkpoint.tensor(index).name);
  }
  if (names.empty()) return;
  session.flaw(concat("shard ", quote(shard.name), " holds ", count_of(names.size(), "tensor"),
                      " that the index does not list there, left out: ", quote_some(names)));
}

/// `folder` is empty, or ends in a slash.
void load_shards(const Source& source, std::string_view folder, Catalog& catalog) {
  const Value index = config::read_json(source, catalog);
  const Value* weight_map = index.find("weight_map");
  if (weight_map == nullptr || !weight_map->is(Value::Kind::dict)) malformed("the index has no 'weight_map' object");

  MergedMetadata metadata{catalog};
  std::vector<Shard> shards;
  std::unordered_map<std::string_view, std::size_t> shard_named;
  for (std::size_t at = 0; at < weight_map->entry_count(); ++at) {
    const std::string& name = weight_map->key_at(at).text;
    const Value& file = weight_map->value_at(at);
    if (!file.is(Value::Kind::string)) malformed("the index gives tensor ", quote(name), " no file name");
    const auto [known, is_new] = shard_named.try_emplace(file.text, shards.size());
    if (is_new) {
      const std::string path = file.text.starts_with('/') ? file.text : concat(folder, file.text);
      ChildCheckpoint child = catalog.open_child(catalog.open_file(path), file.text);
      metadata.add(child.metadata());
      const std::size_t count = child.size();
      shards.push_back({file.text, std::move(child), std::vector<bool>(count)});
    }
    Shard& shard = shards[known->second];
    const auto found = shard.checkpoint.find(name);
    if (!found) {
      throw Error(Errc::not_found,
                  concat("the index puts tensor ", quote(name), " in shard ", quote(file.text), ", which lacks it"),
                  "the index is stale; fetch the index and the shards from the same revision");
    }
    shard.is_listed[*found] = true;
    catalog.copy_tensor(shard.checkpoint, *found);
  }
  if (is_mega_index(index)) {
    metadata.add(carried_mega_metadata(index));
    for (const std::string_view name : listed_mega_shards(index)) {
      if (!shard_named.contains(name) && !shards.empty())
        catalog.flaw(concat("the index lists shard ", quote(name), " but puts no tensor there, so it was not read"));
    }
  } else if (const Value* own = index.find("metadata")) {
    metadata.add(*own, structural_keys);
  }
  for (const Shard& shard : shards) warn_of_unlisted(shard, catalog);
}

void load_whole(const Source& source, std::string_view name, Catalog& catalog) {
  const ChildCheckpoint child = catalog.open_child(source, name);
  for (std::size_t index = 0; index < child.size(); ++index) catalog.copy_tensor(child, index);
  MergedMetadata{catalog}.add(child.metadata());
  catalog.set_tree(child.tree());
}

}  // namespace

Match Loader::probe(const Input& input) const {
  if (input.is_folder()) return input.entries.empty() ? Match::no : Match::likely;
  std::string text{input.head};
  // Only ASCII matters here, which in UTF-16 is the same but for NULs.
  if (config::encoding_of(text) != config::Encoding::utf8)
    std::erase_if(text, [](char byte) { return byte == '\0' || std::uint8_t(byte) > 0x7F; });
  text.erase(0, text.find_first_not_of(" \t\r\n"));
  // A safetensors header's length may start with the byte '{' too, but goes on with NULs.
  if (!text.starts_with('{') || text.substr(0, 8).find('\0') != std::string_view::npos) return Match::no;
  if (text.find("\"weight_map\"") != std::string_view::npos) return Match::certain;
  return is_index_name(input.name) ? Match::likely : Match::no;
}

void Loader::load(const Input& input, Catalog& catalog) const {
  if (!input.is_folder()) return load_shards(input.source, "", catalog);
  const std::string name = find_entry_point(input, catalog);
  const Source source = catalog.open_file(name);
  if (!is_index_name(name)) return load_whole(source, name, catalog);
  within([&] { return "in " + quote(name); },
         [&] { load_shards(source, name.substr(0, name.rfind('/') + 1), catalog); });
}

}  // namespace ferry::index
