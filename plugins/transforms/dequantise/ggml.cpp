#include "ggml.hpp"

#include "ggml/blocks.hpp"
#include "models/ggml.hpp"

namespace ferry::dequantise {
namespace {

// Every block type of ggml has at least this many weights. Types that merely pack a few to a byte, as F4 does, have
// no scale to apply, and a cast passes them by.
constexpr std::uint32_t least_block_elements = 32;

class ExpandedBlocks final : public Tiled {
 public:
  ExpandedBlocks(Source blocks, const ggml::BlockType& type) : blocks_(blocks), type_(type) {}

  TileSizes sizes() const override {
    return {.tile_elements = type_.dtype.block_elements, .scratch_bytes = type_.dtype.block_bytes};
  }
  std::vector<Source> inputs() const override { return {blocks_}; }

  void compute(const Tile& tile, std::span<std::byte> out, std::span<std::byte> scratch) const override {
    const Dtype& type = type_.dtype;
    blocks_.read(tile.first / type.block_elements * type.block_bytes, scratch.data(), scratch.size());
    type_.expand(type, as_span<std::uint8_t>(scratch).data(), tile.count / type.block_elements, out.data());
  }

 private:
  Source blocks_;
  const ggml::BlockType& type_;
};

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
    const Shape shape{tensor.shape.begin(), tensor.shape.end()};
    const auto decode = [input, index, shape, &type = block_type_of(tensor)](const Decoder& decoder) {
      return decoder.computed(shape, std::make_unique<ExpandedBlocks>(input.tensor_source(index), type));
    };
    changes.expand({concat("GGUF ", tensor.dtype.name), std::string{tensor.name}, shape, {index}, decode});
  }
}

}  // namespace ferry::dequantise
