// What transformers, diffusers and PEFT call the files of a model folder.
#pragma once

#include "ferry/names.hpp"
#include "ferry/session.hpp"
#include "models/files.hpp"

namespace ferry::index {

using models::index_suffix;
inline constexpr std::string_view config_name = models::config_file;
inline constexpr std::string_view adapter_config_name = models::adapter_config_file;

/// Which library's stem a weight file has.
enum class Family { model, diffusion, adapter };

/// The parts of "unet/diffusion_pytorch_model.fp16-00001-of-00002.safetensors".
struct WeightName {
  enum class Role { single, index, shard };

  std::string path;
  std::string folder;  ///< Empty, or ends in a slash.
  Family family;
  std::string variant;
  std::string suffix;
  Role role;
  /// Loaders take the lowest. From `unknown_to_loaders` on, only we read it.
  int preference;

  static constexpr int unknown_to_loaders = 2;

  /// Whether a loader chooses between the two.
  bool is_rival_of(const WeightName& other) const {
    return folder == other.folder && family == other.family && variant == other.variant;
  }
};

std::optional<WeightName> parse_weight_name(std::string_view path, const Session& session);

/// Those of the paths that parse, by folder and then in the order in which loaders look for them.
template <class Paths>
std::vector<WeightName> weight_names(const Paths& paths, const Session& session) {
  std::vector<WeightName> names;
  for (const auto& path : paths) {
    if (auto name = parse_weight_name(path, session)) names.push_back(std::move(*name));
  }
  const auto order = [](const WeightName& name) {
    return std::tie(name.folder, name.variant, name.family, name.preference, name.role, name.path);
  };
  std::sort(names.begin(), names.end(), [&](const auto& one, const auto& other) { return order(one) < order(other); });
  return names;
}

/// `usual_name` is the format's own file name in a folder, such as "pytorch_model.bin".
std::string weight_file_name(Family family, std::string_view variant, std::string_view usual_name);
/// Of the index for shards that stand for this file.
std::string index_name_for(std::string_view single_name, const Session& session);
bool is_index_name(std::string_view path);

/// Up to and with the last slash.
inline std::string_view folder_of(std::string_view path) { return path.substr(0, path.rfind('/') + 1); }
inline std::string_view file_of(std::string_view path) { return path.substr(folder_of(path).size()); }
inline std::string_view suffix_of(std::string_view path) {
  return file_of(path).substr(std::min(file_of(path).rfind('.'), file_of(path).size()));
}

/// A file, or a folder with its slash, that only serves to go on with training.
bool is_trainer_state(std::string_view name);

template <class Globs>
bool matches_any(std::string_view name, const Globs& globs) {
  return std::any_of(globs.begin(), globs.end(), [name](std::string_view glob) { return matches_glob(name, glob); });
}

}  // namespace ferry::index
