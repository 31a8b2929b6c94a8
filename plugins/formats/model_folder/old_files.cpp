#include "old_files.hpp"

namespace ferry::index {

void supersede_rivals(const std::vector<Model>& models, const Folders& folders) {
  std::vector<WeightName> written;
  for (const Model& model : models) {
    if (auto name = parse_weight_name(model.single_name, folders.layout)) written.push_back(std::move(*name));
  }
  std::vector<std::string> kept;
  for (const WeightName& old : weight_names(folders.destination_names, folders.layout)) {
    const auto replaces = [&](const WeightName& name) {
      return old.is_rival_of(name) &&
             (old.preference < name.preference || (old.preference == name.preference && old.suffix == name.suffix));
    };
    const auto is_beside = [&](const WeightName& name) { return old.folder == name.folder; };
    if (std::any_of(written.begin(), written.end(), replaces)) {
      folders.layout.supersede(old.path);
    } else if (old.role != WeightName::Role::shard && std::any_of(written.begin(), written.end(), is_beside)) {
      kept.push_back(old.path);
    }
  }
  // vLLM reads Mistral's own layout if it finds it.
  for (const std::string& name : folders.destination_names) {
    if (matches_glob(name, "consolidated*.safetensors") && models.front().folder.empty() &&
        models.front().family == Family::model)
      folders.layout.supersede(name);
  }
  if (!kept.empty())
    folders.layout.warn(
        concat("the folder keeps its other weights, ", quote_some(kept, 6), "; remove them if they are stale"));
}

void report_stale_companions(const Folders& folders) {
  const auto describes_a_model = [](std::string_view name) { return is_config_name(name) || is_read_by_loaders(name); };
  if (std::none_of(folders.source_names.begin(), folders.source_names.end(), describes_a_model)) return;
  std::vector<std::string_view> kept;
  for (const std::string& name : folders.destination_names) {
    // Any other subfolder may be a model of its own.
    const std::string_view folder = folder_of(name);
    const auto is_beside = [folder](std::string_view other) { return folder_of(other) == folder; };
    if (is_read_by_loaders(name) && !folders.source_has(name) &&
        (folder.empty() || folder == "additional_chat_templates/" ||
         std::any_of(folders.source_names.begin(), folders.source_names.end(), is_beside)))
      kept.push_back(name);
  }
  if (kept.empty()) return;
  folders.layout.warn(concat("the folder keeps ", quote_some(kept, 12),
                             ", which the source lacks and loaders may prefer to its files; remove what is stale"));
}

}  // namespace ferry::index
