// When a dtype is asked for, ggml's quantised tensors become F32, which the core then casts.
#include "ferry/plugin.hpp"

#include <map>

#include "expanded.hpp"

namespace ferry::dequantise {
namespace {

constexpr std::string_view file_type_key = "general.file_type";
constexpr std::string_view version_key = "general.quantization_version";

// Every block type of ggml has at least this many weights. Types that merely pack a few to a byte, as F4 does, have
// no scale to apply, and a cast passes them by.
constexpr std::uint32_t least_block_elements = 32;

bool is_quantised(const Dtype& type) { return type.block_elements >= least_block_elements; }

const BlockType& block_type_of(const TensorInfo& tensor) {
  std::string names;
  for (const BlockType& known : block_types()) {
    if (known.dtype == tensor.dtype) return known;
    names += concat(names.empty() ? "" : ", ", known.dtype.name);
  }
  throw Error(Errc::unsupported,
              concat("tensor ", quote(tensor.name), ": ", printable(tensor.dtype.name), " cannot be dequantised"),
              concat("leave out --dtype to keep its blocks, or get the model in one of ", names));
}

/// llama.cpp's number for a file of this dtype.
std::optional<std::uint32_t> file_type_of(std::string_view type) {
  if (type == dtype::f32.name) return 0;
  if (type == dtype::f16.name) return 1;
  if (type == dtype::bf16.name) return 32;
  return std::nullopt;
}

/// A cast alone makes the file type false, too. Returns whether anything changed.
bool update_metadata(const Value& metadata, std::string_view type, Catalog& catalog) {
  bool changed = false;
  const auto drop = [&](std::string_view key) {
    catalog.remove_metadata(key);
    catalog.note(concat("dropped the metadata ", quote(key), ", which does not apply to ", type));
    changed = true;
  };
  if (metadata.find(version_key) != nullptr) drop(version_key);
  const Value* old = metadata.find(file_type_key);
  if (old == nullptr) return changed;
  if (const auto number = file_type_of(type); !number) {
    drop(file_type_key);
  } else if (const Value file_type = Value::unsigned_integer(*number, 32); file_type != *old) {
    catalog.set_metadata(file_type_key, file_type);
    catalog.note(concat("set the metadata ", quote(file_type_key), " to ", *number, ", for ", type));
    changed = true;
  }
  return changed;
}

class Dequantise final : public Transform {
 public:
  bool apply(const TransformInput& given, Catalog& catalog) const override {
    const CheckpointView& input = given.checkpoint;
    const std::string_view type = given.dtype;
    if (type.empty()) return false;
    std::size_t count = 0;
    for (std::size_t index = 0; index < input.size(); ++index) {
      const TensorInfo tensor = input.tensor(index);
      if (!is_quantised(tensor.dtype)) continue;
      block_type_of(tensor);
      ++count;
    }
    if (!update_metadata(input.metadata(), type, catalog) && count == 0) return false;
    add_tensors(input, catalog);
    if (count > 0) catalog.note("dequantised " + count_of(count, "tensor"));
    return true;
  }

 private:
  static void add_tensors(const CheckpointView& input, Catalog& catalog) {
    // Tied tensors stay tied by sharing a source.
    std::map<std::size_t, Source> expanded;
    for (std::size_t index = 0; index < input.size(); ++index) {
      const TensorInfo tensor = input.tensor(index);
      if (!is_quantised(tensor.dtype)) {
        catalog.copy_tensor(input, index);
        continue;
      }
      const std::size_t added =
          catalog.add_tensor({tensor.name, dtype::f32, tensor.shape, tensor.location, tensor.has_data});
      if (!tensor.has_data) continue;
      Source& floats = expanded[tensor.tied_to.value_or(index)];
      if (!floats) {
        const Source blocks = input.tensor_source(index);
        floats = catalog.compute(byte_size(dtype::f32, tensor.shape), {&blocks, 1},
                                 std::make_unique<Expanded>(blocks, block_type_of(tensor)));
      }
      catalog.add_chunk(added, {floats});
    }
  }
};

}  // namespace
}  // namespace ferry::dequantise

FERRY_PLUGIN(plugin) {
  plugin.add_transform(
      {.name = "dequantise", .summary = "Expands ggml's quantised blocks when a dtype is asked for", .priority = 100},
      std::make_shared<ferry::dequantise::Dequantise>());
}
