#include "folder_writer.hpp"

#include <map>
#include <set>

#include "companions.hpp"
#include "expected_names.hpp"
#include "ferry/names.hpp"
#include "model_config.hpp"
#include "pipeline.hpp"
#include "quantisation.hpp"
#include "shard_writer.hpp"

namespace ferry::index {
namespace {

/// The weights of the folder, or of one variant of one component.
struct Model : Converted {
  std::string root;
  std::string variant;
  std::string single_name;  ///< With its folder.
  Tensors tensors;

  bool is_computed() const {
    return std::any_of(tensors.begin(), tensors.end(),
                       [](const HeldTensor& tensor) { return tensor.info().is_computed; });
  }
};

class FolderWriter {
 public:
  explicit FolderWriter(Layout& layout)
      : layout_(layout),
        checkpoint_(layout.checkpoint()),
        names_(checkpoint_.companions()),
        present_(layout.destination().companions()) {}

  void write() {
    const bool is_pipeline = has_components();
    models_ = is_pipeline ? split_pipeline() : std::vector{whole_model()};
    for (Model& model : models_) name_weights(model);
    if (is_pipeline) check_variants();
    supersede_rivals();
    write_companions();
    report_stale_companions();
    if (!is_pipeline) {
      check_config_exists(models_.front());
      check_names(models_.front());
    }
    // The weights come last, so that nobody finds them beside an old config.
    if (!is_pipeline) return write_weights(layout_, models_.front().single_name);
    std::vector<std::string> roots;
    roots.reserve(models_.size());
    for (const Model& model : models_) roots.push_back(model.root);
    const Value metadata = checkpoint_.metadata();
    for (const Model& model : models_)
      layout_.write_subtree(model.root, model.single_name, metadata_of_component(metadata, model.root, roots));
  }

 private:
  bool has(std::string_view name) const { return std::binary_search(names_.begin(), names_.end(), name); }
  bool is_present(std::string_view name) const { return std::binary_search(present_.begin(), present_.end(), name); }

  bool has_components() const {
    if (std::none_of(names_.begin(), names_.end(), is_pipeline_index)) return false;
    const std::vector<WeightName> weights = weight_names(names_, layout_);
    return weights.empty() || !find_components(weights).empty();
  }

  Model whole_model() const {
    Model model{};
    for (std::size_t index = 0; index < checkpoint_.size(); ++index) model.tensors.push_back({checkpoint_, index});
    return model;
  }

  std::vector<Model> split_pipeline() const {
    std::map<std::string_view, Model> by_root;
    for (std::size_t index = 0; index < checkpoint_.size(); ++index) {
      const std::string_view name = checkpoint_.tensor(index).name;
      const std::string_view root = name.substr(0, name.find('.'));
      Model& model = by_root[root];
      model.tensors.push_back({checkpoint_, index});
      if (model.tensors.size() > 1 && root != name) continue;
      const std::size_t mark = std::min(root.find(variant_mark), root.size());
      model.root = root;
      model.folder = concat(root.substr(0, mark), '/');
      model.variant = root.substr(std::min(mark + 1, root.size()));
      const auto first_inside = std::lower_bound(names_.begin(), names_.end(), model.folder);
      if (root == name || first_inside == names_.end() || !first_inside->starts_with(model.folder) ||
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

  /// The source's, or else the one that the destination has already.
  std::optional<config::Config> config_of(const Model& model) const {
    const std::string path = concat(model.folder, config_name);
    try {
      return config::Config::of(has(path) ? checkpoint_ : layout_.destination(), path, layout_);
    } catch (const Error& error) {
      layout_.warn(concat("the config was not checked against the weights: ", error.message()));
      return std::nullopt;
    }
  }

  Family family_of(const Model& model, const std::optional<WeightName>& source) const {
    if (source && source->family != Family::model) return source->family;
    const auto settings = config_of(model);
    if (settings && settings->find({"_class_name"}) != nullptr && settings->find({"model_type"}) == nullptr)
      return Family::diffusion;
    const std::string adapter_config = concat(model.folder, adapter_config_name);
    const auto is_of_peft = [](const HeldTensor& tensor) { return tensor.info().name.starts_with("base_model."); };
    const bool is_adapter = (has(adapter_config) || is_present(adapter_config)) &&
                            std::all_of(model.tensors.begin(), model.tensors.end(), is_of_peft);
    return is_adapter ? Family::adapter : Family::model;
  }

  void name_weights(Model& model) const {
    std::optional<WeightName> source;
    // A folded adapter may have brought whole tensors, so its file counts only if all are from it.
    for (const HeldTensor& tensor : model.tensors) {
      if (!tensor.info().has_data || tensor.info().byte_size == 0) continue;
      model.source_file = checkpoint_.tensor_source(tensor.index).file_name();
      source = parse_weight_name(model.source_file, layout_);
      if (!source || source->family != Family::adapter) break;
    }
    model.family = family_of(model, source);
    if (model.variant.empty() && source && has(model.folder + model.source_file)) model.variant = source->variant;
    model.single_name =
        model.folder + weight_file_name(model.family, model.variant, part_format(layout_, "").folder_file_name);

    const auto [type, is_changed] =
        is_one_of(model.variant, "fp16 bf16 fp32") ? main_dtype(model.tensors) : MainDtype{};
    if (is_changed && type != concat(model.variant[0] == 'b' ? "bfloat" : "float", model.variant.substr(2)))
      layout_.warn(concat(quote(model.single_name), " keeps its variant's name, but now holds ", type));
  }

  void check_variants() const {
    std::set<std::string_view> folders;
    for (const Model& model : models_) folders.insert(model.folder);
    for (const std::string& name : names_) {
      if (file_of(name) == config_name && is_component_folder(folder_of(name)) && !folders.contains(folder_of(name)))
        layout_.warn(concat("the component ", quote(folder_of(name)), " gets no weights"));
    }
    for (const Model& model : models_) {
      for (const Model& other : models_) {
        if (!other.root.starts_with(model.root + variant_mark) || !model.is_computed() || other.is_computed()) continue;
        throw Error(Errc::invalid_argument,
                    concat("the values of ", quote(model.root), " have changed, but its variant ", quote(other.variant),
                           " would keep the old ones"),
                    concat("leave the variants out with --exclude '*", variant_mark, "*'"));
      }
    }
  }

  /// What a loader would take in place of the new weights, or mix with them, must go.
  void supersede_rivals() {
    std::vector<WeightName> written;
    for (const Model& model : models_) {
      if (auto name = parse_weight_name(model.single_name, layout_)) written.push_back(std::move(*name));
    }
    std::vector<std::string> kept;
    for (const WeightName& old : weight_names(present_, layout_)) {
      const auto replaces = [&](const WeightName& name) {
        return old.is_rival_of(name) &&
               (old.preference < name.preference || (old.preference == name.preference && old.suffix == name.suffix));
      };
      const auto is_beside = [&](const WeightName& name) { return old.folder == name.folder; };
      if (std::any_of(written.begin(), written.end(), replaces)) {
        layout_.supersede(old.path);
      } else if (old.role != WeightName::Role::shard && std::any_of(written.begin(), written.end(), is_beside)) {
        kept.push_back(old.path);
      }
    }
    // vLLM reads Mistral's own layout if it finds it.
    for (const std::string& name : present_) {
      if (matches_glob(name, "consolidated*.safetensors") && models_.front().folder.empty() &&
          models_.front().family == Family::model)
        layout_.supersede(name);
    }
    if (!kept.empty())
      layout_.warn(
          concat("the folder keeps its other weights, ", quote_some(kept, 6), "; remove them if they are stale"));
  }

  /// By path, the configs that had to change. A component's follows its first variant.
  std::map<std::string, std::string> fit_configs() const {
    std::map<std::string, std::string> edited;
    std::set<std::string_view> done;
    for (const Model& model : models_) {
      auto settings =
          model.family != Family::adapter && done.insert(model.folder).second ? config_of(model) : std::nullopt;
      if (!settings) continue;
      const std::string path = concat(model.folder, config_name);
      fit_config(*settings, path, model.tensors, model.root.empty() ? entry_name(layout_, model.single_name) : "",
                 layout_);
      const bool is_described = has_quantiser_file(has(path) ? names_ : present_, model.folder);
      if (const auto fault = quantisation_fault(*settings, path, model.tensors, is_described)) layout_.warn(*fault);
      if (settings->is_changed()) edited[path] = settings->bytes();
    }
    return edited;
  }

  /// A file that is the same needs no replacing, and so no --force.
  std::optional<Source> old_file(const std::string& name) const {
    try {
      return layout_.destination().companion(name);
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  void write_companions() {
    const std::map<std::string, std::string> edited = fit_configs();
    for (const auto& [name, bytes] : edited) {
      const auto old = old_file(name);
      if (!old || old->size() != bytes.size() || old->read_all() != bytes) layout_.create_file(name).append(bytes);
    }
    for (const std::string& name : choose_companions(checkpoint_, names_, {models_.begin(), models_.end()}, layout_)) {
      if (edited.contains(name)) continue;
      const auto source = checkpoint_.companion(name);
      if (!source) throw Error(Errc::unsupported, "cannot copy the companion " + quote(name), "rename or remove it");
      if (const auto old = old_file(name); !old || !has_same_bytes(*old, *source))
        layout_.create_file(name).append_source(*source);
    }
  }

  /// Weights that come alone are meant for the files that are there.
  void report_stale_companions() const {
    const auto describes_a_model = [](std::string_view name) {
      return is_config_name(name) || is_read_by_loaders(name);
    };
    if (std::none_of(names_.begin(), names_.end(), describes_a_model)) return;
    std::vector<std::string_view> kept;
    for (const std::string& name : present_) {
      // Any other subfolder may be a model of its own.
      const std::string_view folder = folder_of(name);
      const auto is_beside = [folder](std::string_view other) { return folder_of(other) == folder; };
      if (is_read_by_loaders(name) && !has(name) &&
          (folder.empty() || folder == "additional_chat_templates/" ||
           std::any_of(names_.begin(), names_.end(), is_beside)))
        kept.push_back(name);
    }
    if (kept.empty()) return;
    layout_.warn(concat("the folder keeps ", quote_some(kept, 12),
                        ", which the source lacks and loaders may prefer to its files; remove what is stale"));
  }

  void check_config_exists(const Model& model) const {
    const auto gets = [this](const auto& is_it) {
      return std::any_of(names_.begin(), names_.end(), is_it) || std::any_of(present_.begin(), present_.end(), is_it);
    };
    const bool is_adapter = model.family == Family::adapter;
    if (gets(
            [&](std::string_view name) { return is_config_name(name) && is_adapter == (name == adapter_config_name); }))
      return;
    const std::string text =
        is_adapter ? "the folder gets no adapter_config.json, so PEFT cannot load it; take one from the adapter"
                   : "the folder gets no config.json, so transformers cannot load it; take one from a model";
    if (!is_adapter && !gets(is_config_name)) return layout_.note(text + " with --companions DIR");
    layout_.warn(text + " with --companions DIR");
  }

  void check_names(const Model& model) const {
    if (!has(model.family == Family::adapter ? adapter_config_name : config_name)) return;
    for (const WeightName& name : weight_names(names_, layout_)) {
      const bool lists_names = name.role == WeightName::Role::index ||
                               (name.role == WeightName::Role::single && name.suffix == ".safetensors");
      if (name.folder.empty() && name.family == model.family && lists_names)
        return compare_names(model.tensors, checkpoint_, name, layout_);
    }
  }

  Layout& layout_;
  CheckpointView checkpoint_;
  std::vector<std::string> names_;    // Of the source's folder.
  std::vector<std::string> present_;  // Of the destination.
  std::vector<Model> models_;
};

}  // namespace

void write_folder(Layout& layout) { FolderWriter{layout}.write(); }

}  // namespace ferry::index
