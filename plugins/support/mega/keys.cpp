#include "mega/keys.hpp"

namespace ferry::mega {
namespace {

constexpr std::string_view artifact_kind = "mega.artifact.kind";
constexpr std::string_view tensor_order = "mega.layout.tensor_order";

}  // namespace

bool shapes_header(std::string_view name) {
  for (const std::string_view table : {key::chunk_table, key::segment_table, key::expert_table}) {
    if (name.starts_with(table) && is_one_of(name.substr(table.size()), "count format")) return true;
  }
  return name == key::alignment || name == key::directory_format;
}

bool is_structural(std::string_view name, const Value& value) {
  // These say nothing while they hold what a writer puts there for want of anything better.
  if (name == key::architecture) return is_one_of(value.text, "unknown tensorplay");
  if (name == artifact_kind) return value.text == "model";
  if (name == "format") return value.text == "mega";

  for (const std::string_view known :
       {key::payload_crc32, key::payload_sha256, key::shard_index, key::shard_count, key::shard_bytes, key::container,
        key::layout, key::byte_order, key::devices, key::checksum_kind, key::checksums, tensor_order}) {
    if (name == known) return true;
  }
  return shapes_header(name) || name.starts_with(key::trust_prefix) ||
         is_one_of(name, "mega.tensor.count mega.payload.nbytes mega.source.format mega.source.path");
}

void add_standard_keys(Value& metadata, std::uint64_t alignment) {
  const auto add = [&metadata](std::string_view name, Value value) {
    if (metadata.find(name) == nullptr) metadata.append(name, std::move(value));
  };
  add(key::architecture, Value::string("unknown"));
  add(key::alignment, Value::unsigned_integer(alignment, 32));
  add(artifact_kind, Value::string("model"));
  add(tensor_order, Value::string("safetensors_header"));
  add(key::directory_format, Value::string("self_describing"));
}

}  // namespace ferry::mega
