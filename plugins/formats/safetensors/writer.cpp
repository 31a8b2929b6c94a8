#include "writer.hpp"

#include <numeric>

#include "common/json_writer.hpp"
#include "safetensors/header.hpp"

namespace ferry::safetensors {
namespace {

std::uint64_t alignment_of(const TensorInfo& tensor) {
  return tensor.dtype.block_elements == 1 ? tensor.dtype.block_bytes : 1;
}

void require_storable(const TensorInfo& tensor) {
  within_tensor(tensor.name, [&] {
    if (!is_supported(tensor.dtype)) {
      throw Error(Errc::unsupported, "safetensors has no dtype " + printable(tensor.dtype.name),
                  tensor.dtype.block_elements > 1 ? "dequantise it with --dtype, or write a format that has it"
                                                  : "write a format that has it, such as .pt");
    }
    if (tensor.name == metadata_key || !is_utf8(tensor.name)) {
      throw Error(Errc::unsupported, "safetensors cannot store that name", "write a format that can, such as .pt");
    }
  });
}

/// The format allows no gaps, so where the tensors' own order would misalign one, the widest types go first.
std::vector<std::size_t> data_order(const std::vector<TensorInfo>& tensors) {
  std::vector<std::size_t> order(tensors.size());
  std::iota(order.begin(), order.end(), 0);
  std::uint64_t offset = 0;
  const bool aligned = std::all_of(tensors.begin(), tensors.end(), [&](const TensorInfo& tensor) {
    return std::exchange(offset, offset + tensor.byte_size) % alignment_of(tensor) == 0;
  });
  if (aligned) return order;
  std::stable_sort(order.begin(), order.end(), [&](std::size_t one, std::size_t other) {
    return alignment_of(tensors[one]) > alignment_of(tensors[other]);
  });
  return order;
}

void write_metadata(JsonWriter& json, Value metadata) {
  // Loaders of the transformers 4 era fail without it.
  if (metadata.find("format") == nullptr)
    metadata.items.insert(metadata.items.begin(), {Value::string("format"), Value::string("pt")});
  json.key(metadata_key).begin_object();
  for (std::size_t at = 0; at < metadata.entry_count(); ++at) {
    if (!is_utf8(metadata.key_at(at).text))
      throw Error(Errc::unsupported, "safetensors cannot store the metadata key " + quote(metadata.key_at(at).text));
    json.member(metadata.key_at(at).text, metadata.value_at(at).text);
  }
  json.end();
}

void write_entry(JsonWriter& json, const TensorInfo& tensor, std::uint64_t begin) {
  json.key(tensor.name).begin_object().member("dtype", tensor.dtype.name).key("shape").array(tensor.shape);
  json.key("data_offsets").array(std::array{begin, begin + tensor.byte_size}).end();
}

}  // namespace

void Writer::lay_out(Layout& layout) {
  const CheckpointView checkpoint = layout.checkpoint();
  std::vector<TensorInfo> tensors;
  for (std::size_t index = 0; index < checkpoint.size(); ++index)
    require_storable(tensors.emplace_back(checkpoint.tensor(index)));

  const std::vector<std::size_t> order = data_order(tensors);
  std::vector<std::uint64_t> begins(tensors.size());
  std::uint64_t end = 0;
  for (const std::size_t index : order) begins[index] = std::exchange(end, checked_add(end, tensors[index].byte_size));

  // The header keeps the tensors' own order, whatever that of the data.
  JsonWriter header;
  write_metadata(header.begin_object(), checkpoint.metadata());
  for (std::size_t index = 0; index < tensors.size(); ++index) write_entry(header, tensors[index], begins[index]);
  std::string json = header.end().take();
  json.append(padding_to(json.size(), 8), ' ');
  if (json.size() > longest_header) {
    throw Error(Errc::limit,
                concat("the header would take ", json.size(), " bytes, and safetensors allows ", longest_header),
                "write several files with --max-shard-size, or only the weights with --root");
  }

  std::string length;
  append_le<std::uint64_t>(length, json.size());
  Output file = layout.create_file();
  file.append(length);
  file.append(json);
  for (const std::size_t index : order) file.append_tensor(index);
}

}  // namespace ferry::safetensors
