#include "mega_index.hpp"

#include "mega/header.hpp"
#include "mega/keys.hpp"
#include "mega/model_info.hpp"
#include "models/python_json.hpp"
#include "names.hpp"

namespace ferry::index {
namespace {

constexpr std::string_view index_format = "mega-sharded-index-v1";
constexpr std::string_view index_keys = "format source basename total_size max_shard_size";

/// What a shard gets beside the checkpoint's own metadata. The count tells its writer that it is a shard.
Value shard_metadata(const Value& model, std::size_t part, std::size_t count) {
  Value metadata = Value::dict();
  for (const std::string_view name : {mega::key::architecture, mega::key::name, mega::key::basename}) {
    const Value* value = model.find(name);
    if (value != nullptr && (part == 0 || name == mega::key::architecture)) metadata.append(name, *value);
  }
  metadata.append(mega::key::shard_count, Value::unsigned_integer(count));
  return metadata;
}

Value index_metadata(Value model, const Layout& layout, std::string_view index_name) {
  // The first shard keeps the source's values for the keys that the index has a use of its own for.
  Value metadata = Value::dict();
  for (std::size_t at = 0; at < model.entry_count(); ++at) {
    if (!is_one_of(model.key_at(at).text, index_keys)) metadata.append(model.key_at(at), std::move(model.value_at(at)));
  }
  const CheckpointView checkpoint = layout.checkpoint();
  std::uint64_t total_size = 0;
  for (std::size_t index = 0; index < checkpoint.size(); ++index) total_size += checkpoint.tensor(index).byte_size;
  std::string_view basename = index_name.substr(0, index_name.size() - index_suffix.size());
  if (basename.ends_with(".mega")) basename = basename.substr(0, basename.rfind('.'));

  mega::add_standard_keys(metadata, mega::chosen_alignment(layout));
  metadata.append("mega.tensor.count", Value::unsigned_integer(checkpoint.size()));
  metadata.append("mega.payload.nbytes", Value::unsigned_integer(total_size));
  metadata.append("format", Value::string(index_format));
  metadata.append("basename", Value::string(basename));
  metadata.append("total_size", Value::unsigned_integer(total_size));
  return metadata;
}

}  // namespace

bool is_mega_index(const Value& index) {
  const Value* metadata = index.find("metadata");
  const Value* format = metadata == nullptr ? nullptr : metadata->find("format");
  return format != nullptr && format->text == index_format;
}

Value carried_mega_metadata(const Value& index) {
  const Value& metadata = *index.find("metadata");
  Value carried = Value::dict();
  for (std::size_t at = 0; at < metadata.entry_count(); ++at) {
    const std::string& name = metadata.key_at(at).text;
    if (!is_one_of(name, index_keys) && !mega::is_structural(name, metadata.value_at(at)))
      carried.append(name, metadata.value_at(at));
  }
  return carried;
}

std::vector<std::string_view> listed_mega_shards(const Value& index) {
  std::vector<std::string_view> names;
  const Value* table = index.find("shards");
  for (std::size_t at = 0; table != nullptr && table->is(Value::Kind::dict) && at < table->entry_count(); ++at)
    names.push_back(table->key_at(at).text);
  return names;
}

void write_mega_shards(Layout& layout, std::string_view index_name, const std::vector<std::string>& shards) {
  Value model = mega::describe_model(layout);
  Value table = Value::dict();
  for (std::size_t part = 0; part < shards.size(); ++part) {
    layout.write_part(part, mega_format, shards[part], shard_metadata(model, part, shards.size()));
    // megatensors writes absolute paths here, but takes relative ones, which survive a move.
    table.append(file_of(shards[part]), Value::string(file_of(shards[part])));
  }
  const CheckpointView checkpoint = layout.checkpoint();
  Value weight_map = Value::dict();
  for (std::size_t index = 0; index < checkpoint.size(); ++index)
    weight_map.append(checkpoint.tensor(index).name, Value::string(file_of(shards[layout.part_of(index)])));

  Value index = Value::dict();
  index.append("metadata", index_metadata(std::move(model), layout, file_of(index_name)));
  index.append("weight_map", std::move(weight_map));
  index.append("shards", std::move(table));
  layout.create_file(index_name).append(config::python_json(index) + '\n');
}

}  // namespace ferry::index
