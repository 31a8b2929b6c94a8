#include "weights.hpp"

#include <map>
#include <unordered_map>

#include "config/config.hpp"
#include "mega/python_json.hpp"
#include "mega_index.hpp"
#include "names.hpp"

namespace ferry::index {
namespace {

// A writer works these out anew.
constexpr std::string_view structural_keys = "total_size total_parameters";

/// Merges metadata from several files, of which the first has the say.
class MergedMetadata {
 public:
  MergedMetadata(Value& merged, const Session& session) : merged_(merged), session_(session) {}

  void add(const Value& dict, std::string_view left_out = {}) {
    for (std::size_t at = 0; dict.is(Value::Kind::dict) && at < dict.entry_count(); ++at) {
      const std::string& key = dict.key_at(at).text;
      if (is_one_of(key, left_out)) continue;
      const auto [known, is_new] = entry_of_.try_emplace(key, merged_.entry_count());
      if (is_new) merged_.append(key, dict.value_at(at));
      const Value& first = merged_.value_at(known->second);
      if (first == dict.value_at(at)) continue;
      // An index repeats the typed values of its shards as JSON, which has no widths.
      std::string& first_json = json_of_[known->second];
      if (first_json.empty()) first_json = mega::python_json(first);
      if (first_json != mega::python_json(dict.value_at(at)))
        session_.warn(concat("the files disagree on metadata ", quote(key), "; kept the first"));
    }
  }

 private:
  Value& merged_;
  const Session& session_;
  std::map<std::string, std::size_t> entry_of_;
  std::map<std::size_t, std::string> json_of_;
};

/// `listed_in` gives each tensor's shard. It is filled here, as few checkpoints need it.
void report_unlisted(const Weights::File& shard, const std::vector<bool>& is_listed, const Value& weight_map,
                     std::unordered_map<std::string_view, std::string_view>& listed_in, const Session& session) {
  std::vector<std::string_view> unknown;
  std::vector<std::string_view> repeated;
  for (std::size_t index = 0; index < is_listed.size(); ++index) {
    if (is_listed[index]) continue;
    for (std::size_t at = listed_in.empty() ? weight_map.entry_count() : 0; at-- > 0;)
      listed_in[weight_map.key_at(at).text] = weight_map.value_at(at).text;
    const std::string_view name = shard.checkpoint.tensor(index).name;
    (listed_in.contains(name) ? repeated : unknown).push_back(name);
  }
  if (!unknown.empty()) {
    session.flaw(concat("shard ", quote(shard.path), " holds ", count_of(unknown.size(), "tensor"),
                        " that the index does not list there, left out: ", quote_some(unknown)));
  }
  if (!repeated.empty()) {
    session.flaw(concat("tensor ", quote_some(repeated, 1), " is in two shards, ", quote(listed_in[repeated.front()]),
                        " and ", quote(shard.path), "; the index names the first, but loaders may take either"));
  }
}

}  // namespace

Weights open_shards(const Source& source, std::string_view folder, Catalog& catalog) {
  const Value index = config::read_json(source, catalog);
  const Value* weight_map = index.find("weight_map");
  if (weight_map == nullptr || !weight_map->is(Value::Kind::dict)) malformed("the index has no 'weight_map' object");
  catalog.check_limit(Limit::tensors, weight_map->entry_count(), "the number of tensors");

  Weights weights;
  MergedMetadata metadata{weights.metadata, catalog};
  std::vector<std::vector<bool>> is_listed;
  std::unordered_map<std::string_view, std::size_t> shard_named;
  for (std::size_t at = 0; at < weight_map->entry_count(); ++at) {
    const std::string& name = weight_map->key_at(at).text;
    const Value& file = weight_map->value_at(at);
    if (!file.is(Value::Kind::string)) malformed("the index gives tensor ", quote(name), " no file name");
    const auto [known, is_new] = shard_named.try_emplace(file.text, weights.files.size());
    if (is_new) {
      const std::string path = file.text.starts_with('/') ? file.text : concat(folder, file.text);
      ChildCheckpoint child = catalog.open_child(catalog.open_file(path), file.text);
      metadata.add(child.metadata());
      is_listed.emplace_back(child.size());
      weights.files.push_back({path, std::move(child)});
    }
    const CheckpointView& shard = weights.files[known->second].checkpoint;
    const auto found = shard.find(name);
    if (!found) {
      throw Error(Errc::not_found,
                  concat("the index puts tensor ", quote(name), " in shard ", quote(file.text), ", which lacks it"),
                  "the index is stale; fetch the index and the shards from the same revision");
    }
    is_listed[known->second][*found] = true;
    weights.tensors.push_back({shard, *found});
  }
  if (is_mega_index(index)) {
    metadata.add(carried_mega_metadata(index));
    for (const std::string_view name : listed_mega_shards(index)) {
      if (!shard_named.contains(name) && !shard_named.empty())
        catalog.flaw(concat("the index lists shard ", quote(name), " but puts no tensor there, so it was not read"));
    }
  } else if (const Value* own = index.find("metadata")) {
    metadata.add(*own, structural_keys);
  }
  std::unordered_map<std::string_view, std::string_view> listed_in;
  for (std::size_t at = 0; at < is_listed.size(); ++at)
    report_unlisted(weights.files[at], is_listed[at], *weight_map, listed_in, catalog);
  return weights;
}

Weights open_weights(const std::string& path, Catalog& catalog) {
  const Source source = catalog.open_file(path);
  if (is_index_name(path))
    return within([&] { return "in " + quote(path); }, [&] { return open_shards(source, folder_of(path), catalog); });
  Weights weights;
  weights.files.push_back({path, catalog.open_child(source, path)});
  const CheckpointView& file = weights.files.front().checkpoint;
  for (std::size_t index = 0; index < file.size(); ++index) weights.tensors.push_back({file, index});
  weights.metadata = file.metadata();
  weights.tree = file.tree();
  return weights;
}

}  // namespace ferry::index
