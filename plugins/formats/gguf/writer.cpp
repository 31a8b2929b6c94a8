#include "writer.hpp"

#include "format.hpp"
#include "ggml/tensor_types.hpp"
#include "metadata.hpp"
#include "models/ggml.hpp"

namespace ferry::gguf {
namespace {

constexpr std::uint64_t least_alignment = 8;
constexpr std::uint64_t widest_alignment = 1 << 30;
constexpr std::size_t ggml_longest_name = 63;
constexpr std::size_t ggml_highest_rank = 4;

std::uint64_t chosen_alignment(const Session& session) {
  const std::uint64_t bytes = session.number_option("alignment", default_alignment, least_alignment, widest_alignment);
  if (std::has_single_bit(bytes)) return bytes;
  throw Error(Errc::invalid_argument, concat("option 'alignment' is ", bytes, ", not a power of two"));
}

Value metadata_for(const Layout& layout, std::uint64_t alignment) {
  Value given = layout.checkpoint().metadata();
  Value metadata = Value::dict();
  const bool is_split = layout.part_count() > 1;
  for (std::size_t at = 0; at < given.entry_count(); ++at) {
    const std::string& key = given.key_at(at).text;
    // Every safetensors file has this, and gets it again from its writer.
    if (key == "format" && given.value_at(at) == Value::string("pt")) continue;
    if (key == alignment_key || (is_split && is_split_key(key))) {
      layout.note(concat("dropped the metadata ", quote(key), ", which described the layout of another file"));
    } else {
      metadata.append(key, std::move(given.value_at(at)));
    }
  }
  if (alignment != default_alignment) metadata.append(alignment_key, Value::unsigned_integer(alignment, 32));
  if (is_split) {
    metadata.append(split_index_key, Value::unsigned_integer(layout.part_index(), 16));
    metadata.append(split_count_key, Value::unsigned_integer(layout.part_count(), 16));
    metadata.append(split_tensors_key, Value::integer(std::int64_t(layout.whole().size()), 32));
  }
  if (const std::string missing = models::missing_gguf_key(metadata); !missing.empty() && layout.part_index() == 0) {
    layout.warn(concat("llama.cpp will not run this file: it has no ", quote(missing),
                       ", and is a plain container; a model is mapped for llama.cpp if it comes with its config"));
  }
  return metadata;
}

/// What the format allows, and the Python package reads, but ggml does not.
void warn_of_ggml_limits(const std::vector<TensorInfo>& tensors, const Session& session) {
  const auto warn = [&](std::string_view limit, bool (*exceeds)(const TensorInfo&)) {
    std::vector<std::string_view> names;
    for (const TensorInfo& tensor : tensors) {
      if (exceeds(tensor)) names.push_back(tensor.name);
    }
    if (!names.empty()) session.warn(concat(limit, ": ", quote_some(names)));
  };
  warn(concat("llama.cpp refuses a file with tensor names of more than ", ggml_longest_name, " bytes"),
       [](const TensorInfo& tensor) { return tensor.name.size() > ggml_longest_name; });
  warn(concat("llama.cpp refuses a file with tensors of more than ", ggml_highest_rank, " dimensions"),
       [](const TensorInfo& tensor) { return tensor.shape.size() > ggml_highest_rank; });
  warn("ggml has no scalars, so llama.cpp will see the shape [1]",
       [](const TensorInfo& tensor) { return tensor.shape.empty(); });
  warn("llama.cpp may fail on a file with empty tensors",
       [](const TensorInfo& tensor) { return tensor.byte_size == 0; });
}

/// A cast spares these unless it is told not to.
void warn_of_narrow_floats(const std::vector<TensorInfo>& tensors, const Session& session) {
  std::vector<std::string_view> names;
  for (const TensorInfo& tensor : tensors) {
    const bool is_narrow = tensor.dtype == dtype::f16 || tensor.dtype == dtype::bf16;
    if (is_narrow && models::gguf_needs_f32(tensor.name, tensor.shape)) names.push_back(tensor.name);
  }
  if (!names.empty())
    session.warn("llama.cpp will abort on these tensors, which it needs in F32: " + quote_some(names));
}

void append_entry(std::string& bytes, const TensorInfo& tensor, std::uint64_t offset) {
  const auto type_number = ggml::type_number_of(tensor.dtype);
  if (!type_number) {
    throw Error(Errc::unsupported, "GGUF has no dtype " + printable(tensor.dtype.name),
                "pick a part without it with --root, or write a format that has it, such as .safetensors or .pt");
  }
  if (!ggml::has_whole_rows(tensor.dtype, tensor.shape)) {
    throw Error(Errc::unsupported,
                concat("GGUF needs whole ", tensor.dtype.name, " blocks in each row of ", shape_text(tensor.shape)),
                "dequantise it with --dtype");
  }
  if (!is_utf8(tensor.name) || tensor.name.find('\0') != std::string_view::npos)
    throw Error(Errc::unsupported, "GGUF cannot store that name", "write a format that can, such as .pt");
  append_text(bytes, tensor.name);
  append_le(bytes, std::uint32_t(tensor.shape.size()));
  for (std::size_t axis = tensor.shape.size(); axis-- > 0;) append_le(bytes, tensor.shape[axis]);
  append_le(bytes, *type_number);
  append_le(bytes, offset);
}

}  // namespace

void Writer::lay_out(Layout& layout) {
  const CheckpointView checkpoint = layout.checkpoint();
  const std::uint64_t alignment = chosen_alignment(layout);
  std::vector<TensorInfo> tensors;
  std::string table;
  for (std::uint64_t offset = 0; tensors.size() < checkpoint.size();) {
    const TensorInfo& tensor = tensors.emplace_back(checkpoint.tensor(tensors.size()));
    within_tensor(tensor.name, [&] { append_entry(table, tensor, offset); });
    offset = checked_add(offset, tensor.byte_size + padding_to(tensor.byte_size, alignment));
  }
  warn_of_ggml_limits(tensors, layout);
  const Value entries = metadata_for(layout, alignment);
  if (models::missing_gguf_key(entries).empty()) warn_of_narrow_floats(tensors, layout);
  const EncodedMetadata metadata = encode_metadata(entries, layout);

  std::string start{magic};
  append_le(start, newest_version);
  append_le<std::uint64_t>(start, tensors.size());
  append_le(start, metadata.count);

  Output file = layout.create_file();
  file.append(start);
  file.append(metadata.bytes);
  file.append(table);
  file.append_zeros(padding_to(file.size(), alignment));
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    file.append_tensor(index);
    file.append_zeros(padding_to(tensors[index].byte_size, alignment));
  }
}

}  // namespace ferry::gguf
