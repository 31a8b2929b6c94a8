#include "writer.hpp"

#include "common/json_writer.hpp"
#include "ferry/names.hpp"
#include "loader.hpp"
#include "pieces/rank_folder.hpp"
#include "safetensors/sharding.hpp"

namespace ferry::hf_shards {
namespace {

std::string sharding_json(const CheckpointView& checkpoint, const std::vector<Piece>& pieces) {
  JsonWriter json;
  json.begin_object();
  for (const Piece& piece : pieces) {
    const TensorInfo tensor = checkpoint.tensor(piece.tensor);
    Shape offsets{piece.origin.begin(), piece.origin.end()};
    if (!offsets.empty()) offsets.back() /= tensor.dtype.block_elements;
    json.key(tensor.name).begin_object().key(safetensors::offsets_key).array(offsets).end();
  }
  return json.end().take();
}

std::string tensors_json(const CheckpointView& checkpoint) {
  JsonWriter json;
  json.begin_object();
  for (std::size_t index = 0; index < checkpoint.size(); ++index) {
    const TensorInfo tensor = checkpoint.tensor(index);
    json.key(tensor.name).begin_array().value(tensor.dtype.name).array(tensor.shape).end();
  }
  return json.end().take();
}

}  // namespace

// A rank that holds nothing gets a file too, so that the reader can count them.
void Writer::lay_out(Layout& layout) {
  const std::string_view folder = layout.flag_option(subfolder_option.name, false) ? subfolder : "";
  // Those at the top must go in any case, since a reader prefers them.
  constexpr std::string_view pattern = "shard-*-model-*-of-*.safetensors";
  pieces::start_rank_folder(layout, {pattern, concat(folder, pattern)});
  for (const std::string& name : layout.destination().companions()) {
    if (name != "model.safetensors" && !matches_glob(name, "model-*-of-*.safetensors")) continue;
    layout.warn(concat("the folder also holds ", quote(name),
                       ", which loaders may take instead of the new ranks' files; remove it"));
    break;
  }
  for (std::size_t part = 0; part < layout.part_count(); ++part) {
    Value metadata = Value::dict();
    metadata.append(safetensors::dcp_version_key, Value::string("1.0"));
    metadata.append(safetensors::ranks_key, Value::string(std::to_string(layout.part_count())));
    metadata.append(safetensors::sharding_key, Value::string(sharding_json(layout.checkpoint(), layout.pieces(part))));
    if (part == 0) metadata.append(safetensors::tensors_key, Value::string(tensors_json(layout.checkpoint())));
    layout.write_part(part, "safetensors", concat(folder, safetensors::ShardName{part}.text()), metadata);
  }
}

}  // namespace ferry::hf_shards
