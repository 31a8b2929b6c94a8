#include "old_files.hpp"

#include <set>

#include "models/config.hpp"

namespace ferry::index {
namespace {

/// Whether a loader would take the old file in place of the new weights, or mix it with them.
bool gives_way(const WeightName& old, const std::vector<WeightName>& written) {
  return std::any_of(written.begin(), written.end(), [&](const WeightName& name) {
    return old.is_rival_of(name) &&
           (old.preference < name.preference || (old.preference == name.preference && old.suffix == name.suffix));
  });
}

/// Adds the paths of the shards that an index in the destination lists. One that cannot be read lists none.
void add_listed_shards(const std::string& index_path, const Layout& layout, std::set<std::string>& shards) try {
  const auto source = layout.destination().companion(index_path);
  const Value index = source ? config::read_json(*source, layout) : Value::dict();
  const Value* weight_map = index.find("weight_map");
  if (weight_map == nullptr || !weight_map->is(Value::Kind::dict)) return;
  for (std::size_t at = 0; at < weight_map->entry_count(); ++at)
    shards.insert(concat(folder_of(index_path), weight_map->value_at(at).text));
} catch (const Error& error) {
  if (error.code() == Errc::cancelled) throw;
}

/// Those that an index which stays needs, and that no replaced index lists.
std::set<std::string> shards_of_other_checkpoints(const std::vector<WeightName>& written, const Folders& folders) {
  std::set<std::string> staying;
  std::vector<std::string> replaced_indexes;
  for (const std::string& path : folders.destination_names) {
    if (!is_index_name(path)) continue;
    if (const auto name = parse_weight_name(path, folders.layout); name && gives_way(*name, written)) {
      replaced_indexes.push_back(path);
    } else {
      add_listed_shards(path, folders.layout, staying);
    }
  }
  if (staying.empty()) return staying;
  std::set<std::string> going;
  for (const std::string& path : replaced_indexes) add_listed_shards(path, folders.layout, going);
  std::erase_if(staying, [&](const std::string& shard) { return going.contains(shard); });
  return staying;
}

/// Loaders take safetensors first. Naming them although they are absent stops the save if they appear meanwhile.
void supersede_preferred(const WeightName& written, Layout& layout) {
  if (written.preference == 0) return;
  const std::string preferred = written.folder + weight_file_name(written.family, written.variant, "model.safetensors");
  layout.supersede(preferred);
  layout.supersede(index_name_for(preferred, layout));
}

/// Mistral's own layout is a checkpoint of its own, so it stays.
void warn_of_consolidated(const Model& model, const Folders& folders) {
  if (!model.folder.empty() || model.family != Family::model) return;
  std::vector<std::string_view> found;
  for (const std::string& name : folders.destination_names) {
    if (matches_glob(name, "consolidated*.safetensors")) found.push_back(name);
  }
  if (found.empty()) return;
  folders.layout.warn(concat("the folder keeps ", quote_some(found, 6),
                             ", which vLLM reads in preference to the new weights; remove it if it is stale"));
}

}  // namespace

void supersede_rivals(const std::vector<Model>& models, const Folders& folders) {
  std::vector<WeightName> written;
  for (const Model& model : models) {
    if (auto name = parse_weight_name(model.single_name, folders.layout)) written.push_back(std::move(*name));
  }
  const std::set<std::string> spared = shards_of_other_checkpoints(written, folders);
  std::vector<std::string> kept;
  for (const WeightName& old : weight_names(folders.destination_names, folders.layout)) {
    const bool is_shard = old.role == WeightName::Role::shard;
    const auto is_beside = [&](const WeightName& name) { return old.folder == name.folder; };
    if (gives_way(old, written) && !(is_shard && spared.contains(old.path))) {
      folders.layout.supersede(old.path);
    } else if (!is_shard && std::any_of(written.begin(), written.end(), is_beside)) {
      kept.push_back(old.path);
    }
  }
  for (const WeightName& name : written) supersede_preferred(name, folders.layout);
  warn_of_consolidated(models.front(), folders);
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
