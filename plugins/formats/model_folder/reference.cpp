#include "reference.hpp"

#include <set>

#include "ferry/catalog.hpp"
#include "ferry/tree.hpp"
#include "folder.hpp"
#include "model_config.hpp"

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

ReferenceWeights::ReferenceWeights(const Model& model, const Folders& folders) : root_(model.root) {
  unless_unreadable([&] {
    const auto config = config::Config::of(folders.checkpoint, concat(model.folder, config_name), folders.layout);
    const Value* named = config && model.family != Family::adapter ? config->find({named_weights_key}) : nullptr;
    const std::string path =
        named != nullptr && folders.source_has(named->text) ? named->text : reference_path(model, folders);
    is_index_name(path) ? read_index(path, folders) : read_file(path, folders);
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
    unless_unreadable([&] { read_file(shard, folders); });
    if (tensors_.size() > before) read.insert(shard);
  }
  // A shard's own header is the better witness, since an index may be stale.
  for (std::size_t at = 0; at < weight_map.entry_count(); ++at) {
    if (!read.contains(concat(folder_of(path), weight_map.value_at(at).text)))
      tensors_.try_emplace(weight_map.key_at(at).text);
  }
}

void ReferenceWeights::read_file(const std::string& path, const Folders& folders) {
  if (!folders.source_has(path) || suffix_of(path) == ".gguf") return;
  const ferry_checkpoint* opened = nullptr;
  check(folders.layout.host()->open_companion_checkpoint(folders.checkpoint.handle(), to_c(path), &opened));
  if (opened == nullptr) return;
  const ChildCheckpoint file{folders.layout.host(), opened};
  // Loaders take only a flat state dict, so the config did not come with anything else.
  bool is_flat = true;
  const Value tree = file.tree();
  for_each_child(tree, [&](const Value& /*key*/, const Value& child) {
    is_flat = is_flat && (child.items.empty() || !holds_tensors(child));
  });
  if (!is_flat) return;
  folders.layout.check_limit(Limit::tensors, tensors_.size() + file.size(), "the number of tensors");

  // Of names that share their bytes, loaders may do with any one.
  const auto is_written = [&](std::size_t index) {
    return folders.checkpoint.find(concat(root_, root_.empty() ? "" : ".", file.tensor(index).name)).has_value();
  };
  std::set<std::size_t> written_ties;
  for (std::size_t index = 0; index < file.size(); ++index) {
    const auto first = file.tensor(index).tied_to;
    if (first && (is_written(*first) || is_written(index))) written_ties.insert(*first);
  }
  for (std::size_t index = 0; index < file.size(); ++index) {
    const TensorInfo tensor = file.tensor(index);
    if (written_ties.contains(tensor.tied_to.value_or(index)) && !is_written(index)) continue;
    tensors_.try_emplace(std::string{tensor.name},
                         Described{Shape{tensor.shape.begin(), tensor.shape.end()}, is_plain_float(tensor.dtype)});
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
