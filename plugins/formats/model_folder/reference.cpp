#include "reference.hpp"

#include <set>

#include "folder.hpp"
#include "model_config.hpp"
#include "safetensors/header.hpp"

namespace ferry::index {
namespace {

/// The file by which loaders would open the weights beside the model's config; empty if there is none.
std::string reference_path(const Model& model, const Folders& folders) {
  std::vector<WeightName> names = weight_names(folders.source_names, folders.layout);
  std::erase_if(names, [&](const WeightName& name) {
    return name.folder != model.folder || name.family != model.family || name.role == WeightName::Role::shard;
  });
  const auto own =
      std::find_if(names.begin(), names.end(), [&](const WeightName& name) { return name.variant == model.variant; });
  return own != names.end() ? own->path : names.empty() ? "" : names.front().path;
}

template <class Work>
void unless_unreadable(const Work& work) {
  try {
    work();
  } catch (const Error& error) {
    if (error.code() == Errc::cancelled || error.code() == Errc::io) throw;
  }
}

}  // namespace

ReferenceWeights::ReferenceWeights(const Model& model, const Folders& folders) {
  unless_unreadable([&] {
    const auto config = config::Config::of(folders.checkpoint, concat(model.folder, config_name), folders.layout);
    const Value* named = config && model.family != Family::adapter ? config->find({named_weights_key}) : nullptr;
    const std::string path =
        named != nullptr && folders.source_has(named->text) ? named->text : reference_path(model, folders);
    is_index_name(path) ? read_index(path, folders) : read_header(path, folders);
  });
}

void ReferenceWeights::read_index(const std::string& path, const Folders& folders) {
  const auto file = folders.checkpoint.companion(path);
  if (!file) return;
  const Value index = config::read_json(*file, folders.layout);
  const Value& weight_map = index.require("weight_map", Value::Kind::dict);
  std::set<std::string> shards;
  for (std::size_t at = 0; at < weight_map.entry_count(); ++at)
    shards.insert(concat(folder_of(path), weight_map.value_at(at).text));
  std::set<std::string> read;
  for (const std::string& shard : shards) {
    const std::size_t before = tensors_.size();
    unless_unreadable([&] { read_header(shard, folders); });
    if (tensors_.size() > before) read.insert(shard);
  }
  // A shard's own header is the better witness, since an index may be stale.
  for (std::size_t at = 0; at < weight_map.entry_count(); ++at) {
    if (!read.contains(concat(folder_of(path), weight_map.value_at(at).text)))
      tensors_.try_emplace(weight_map.key_at(at).text);
  }
}

void ReferenceWeights::read_header(const std::string& path, const Folders& folders) {
  const auto file =
      suffix_of(path) == ".safetensors" && folders.source_has(path) ? folders.checkpoint.companion(path) : std::nullopt;
  if (!file) return;
  const auto length = load_le<std::uint64_t>(file->read(0, safetensors::length_bytes).data());
  if (length > std::min(file->size(), folders.layout.limit(Limit::header_bytes))) return;
  const std::string json = file->read(safetensors::length_bytes, length);
  const safetensors::Header header = safetensors::parse_header(json, folders.layout);
  folders.layout.check_limit(Limit::tensors, tensors_.size() + header.entries.size(), "the number of tensors");
  for (const safetensors::Entry& entry : header.entries) {
    const ShapeView shape = header.shape_of(entry);
    tensors_.try_emplace(std::string{entry.name},
                         Described{Shape{shape.begin(), shape.end()}, is_plain_float(entry.dtype)});
  }
}

std::vector<models::StoredTensor> ReferenceWeights::tensors() const {
  std::vector<models::StoredTensor> all;
  all.reserve(tensors_.size());
  for (const auto& [name, described] : tensors_)
    all.push_back(
        {name, described.shape ? std::optional<ShapeView>{*described.shape} : std::nullopt, described.is_float});
  return all;
}

}  // namespace ferry::index
