#include "ggml.hpp"

#include "expanded.hpp"
#include "models/ggml.hpp"

namespace ferry::dequantise {
namespace {

// Every block type of ggml has at least this many weights. Types that merely pack a few to a byte, as F4 does, have
// no scale to apply, and a cast passes them by.
constexpr std::uint32_t least_block_elements = 32;

bool is_quantised(const Dtype& type) { return type.block_elements >= least_block_elements; }

const ggml::BlockType& block_type_of(const TensorInfo& tensor) {
  if (const ggml::BlockType* known = ggml::find_block_type(tensor.dtype)) return *known;
  std::string names;
  for (const ggml::BlockType& known : ggml::block_types()) names += concat(names.empty() ? "" : ", ", known.dtype.name);
  throw Error(Errc::unsupported,
              concat("tensor ", quote(tensor.name), ": ", printable(tensor.dtype.name), " cannot be dequantised"),
              concat("leave out --dtype to keep its blocks, or get the model in one of ", names));
}

}  // namespace

bool update_ggml_metadata(const Value& metadata, std::string_view type, Catalog& catalog) {
  bool changed = false;
  const auto drop = [&](std::string_view key) {
    catalog.remove_metadata(key);
    catalog.note(concat("dropped the metadata ", quote(key), ", which does not apply to ", type));
    changed = true;
  };
  if (metadata.find(models::gguf_quantisation_version_key) != nullptr) drop(models::gguf_quantisation_version_key);
  const Value* old = metadata.find(models::gguf_file_type_key);
  if (old == nullptr) return changed;
  if (const auto number = models::gguf_file_type_of(type); !number) {
    drop(models::gguf_file_type_key);
  } else if (const Value file_type = Value::unsigned_integer(*number, 32); file_type != *old) {
    catalog.set_metadata(models::gguf_file_type_key, file_type);
    catalog.note(concat("set the metadata ", quote(models::gguf_file_type_key), " to ", *number, ", for ", type));
    changed = true;
  }
  return changed;
}

void plan_ggml(const CheckpointView& input, Changes& changes) {
  for (std::size_t index = 0; index < input.size(); ++index) {
    const TensorInfo tensor = input.tensor(index);
    if (!is_quantised(tensor.dtype)) continue;
    changes.expansions[index] = {{index}, [&type = block_type_of(tensor)](std::span<const Source> inputs) {
                                   return std::make_unique<Expanded>(inputs[0], type);
                                 }};
  }
}

}  // namespace ferry::dequantise
