#include "models.hpp"

#include <map>
#include <set>

#include "model_config.hpp"
#include "models/names.hpp"
#include "pipeline.hpp"
#include "shard_writer.hpp"

namespace ferry::index {
namespace {

bool has_components(const Folders& folders) {
  if (std::none_of(folders.source_names.begin(), folders.source_names.end(), is_pipeline_index)) return false;
  const std::vector<WeightName> weights = weight_names(folders.source_names, folders.layout);
  return weights.empty() || !find_components(weights).empty();
}

Model whole_model(const Folders& folders) {
  Model model{};
  for (std::size_t index = 0; index < folders.checkpoint.size(); ++index)
    model.tensors.push_back({folders.checkpoint, index});
  return model;
}

std::vector<Model> split_pipeline(const Folders& folders) {
  std::map<std::string_view, Model> by_root;
  for (std::size_t index = 0; index < folders.checkpoint.size(); ++index) {
    const std::string_view name = folders.checkpoint.tensor(index).name;
    const std::string_view root = name.substr(0, name.find('.'));
    Model& model = by_root[root];
    model.tensors.push_back({folders.checkpoint, index});
    if (model.tensors.size() > 1 && root != name) continue;
    const std::size_t mark = std::min(root.find(variant_mark), root.size());
    model.root = root;
    model.folder = concat(root.substr(0, mark), '/');
    model.variant = root.substr(std::min(mark + 1, root.size()));
    const auto first_inside = std::lower_bound(folders.source_names.begin(), folders.source_names.end(), model.folder);
    if (root == name || first_inside == folders.source_names.end() || !first_inside->starts_with(model.folder) ||
        root.find('/') != std::string_view::npos) {
      throw Error(Errc::invalid_argument,
                  concat("the companions are those of a diffusers pipeline, but tensor ", quote(name),
                         " does not start with the name of a component"),
                  "to convert one component, name its subfolder; to fill one, use --add-prefix, as in 'unet.'");
    }
  }
  if (by_root.empty())
    throw Error(Errc::unsupported, "it has no tensors for the pipeline's components", "write a single file");
  std::vector<Model> models;
  models.reserve(by_root.size());
  for (auto& entry : by_root) models.push_back(std::move(entry.second));
  return models;
}

Family family_of(const Model& model, const std::optional<WeightName>& source, const Folders& folders) {
  if (source && source->family != Family::model) return source->family;
  const auto settings = folders.config_of(model.folder);
  if (settings && settings->find({"_class_name"}) != nullptr && settings->find({"model_type"}) == nullptr)
    return Family::diffusion;
  const std::string adapter_config = concat(model.folder, adapter_config_name);
  const auto is_of_peft = [](const HeldTensor& tensor) {
    return tensor.info().name.starts_with(models::adapter_prefix);
  };
  const bool is_adapter = (folders.source_has(adapter_config) || folders.destination_has(adapter_config)) &&
                          std::all_of(model.tensors.begin(), model.tensors.end(), is_of_peft);
  return is_adapter ? Family::adapter : Family::model;
}

void name_weights(Model& model, const Folders& folders) {
  std::optional<WeightName> source;
  // A folded adapter may have brought whole tensors, so its file counts only if all are from it.
  for (const HeldTensor& tensor : model.tensors) {
    if (!tensor.info().has_data || tensor.info().byte_size == 0) continue;
    model.source_file = folders.checkpoint.tensor_source(tensor.index).file_name();
    source = parse_weight_name(model.source_file, folders.layout);
    if (!source || source->family != Family::adapter) break;
  }
  model.family = family_of(model, source, folders);
  if (model.variant.empty() && source && folders.source_has(model.folder + model.source_file))
    model.variant = source->variant;
  model.single_name =
      model.folder + weight_file_name(model.family, model.variant, part_format(folders.layout, "").folder_file_name);

  const auto [type, is_changed] = is_one_of(model.variant, "fp16 bf16 fp32") ? main_dtype(model.tensors) : MainDtype{};
  if (is_changed && type != concat(model.variant[0] == 'b' ? "bfloat" : "float", model.variant.substr(2)))
    folders.layout.warn(concat(quote(model.single_name), " keeps its variant's name, but now holds ", type));
}

void check_variants(const std::vector<Model>& models, const Folders& folders) {
  std::set<std::string_view> filled;
  for (const Model& model : models) filled.insert(model.folder);
  if (are_from_elsewhere({models.begin(), models.end()}, folders.source_names)) {
    for (const std::string& name : folders.source_names) {
      if (parse_weight_name(name, folders.layout)) filled.insert(folder_of(name));
    }
  }
  for (const std::string& name : folders.source_names) {
    if (file_of(name) == config_name && is_component_folder(folder_of(name)) && !filled.contains(folder_of(name)))
      folders.layout.warn(concat("the component ", quote(folder_of(name)), " gets no weights"));
  }
  for (const Model& model : models) {
    for (const Model& other : models) {
      if (!other.root.starts_with(model.root + variant_mark) || !model.is_computed() || other.is_computed()) continue;
      throw Error(Errc::invalid_argument,
                  concat("the values of ", quote(model.root), " have changed, but its variant ", quote(other.variant),
                         " would keep the old ones"),
                  concat("leave the variants out with --exclude '*", variant_mark, "*'"));
    }
  }
}

}  // namespace

std::vector<Model> find_models(const Folders& folders) {
  const bool is_pipeline = has_components(folders);
  std::vector<Model> models = is_pipeline ? split_pipeline(folders) : std::vector{whole_model(folders)};
  for (Model& model : models) name_weights(model, folders);
  if (is_pipeline) check_variants(models, folders);
  return models;
}

}  // namespace ferry::index
