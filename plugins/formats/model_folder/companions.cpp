#include "companions.hpp"

#include <array>
#include <map>
#include <set>

#include "models/config.hpp"
#include "pipeline.hpp"
#include "quantisation.hpp"

namespace ferry::index {
namespace {

constexpr std::size_t most_listed = 40;

/// Names that differ only in their numbers count as one.
std::string without_numbers(std::string_view name) {
  std::string pattern;
  for (const char letter : name) {
    if (letter < '0' || letter > '9') {
      pattern += letter;
    } else if (!pattern.ends_with('*')) {
      pattern += '*';
    }
  }
  return pattern;
}

void tell(const Session& session, std::string_view what, const std::set<std::string>& names) {
  std::map<std::string, std::vector<std::string_view>> alike;
  for (const std::string& name : names) alike[without_numbers(name)].push_back(name);
  std::vector<std::string_view> shown;
  for (const auto& [pattern, members] : alike) {
    if (members.size() > 2) shown.push_back(pattern);
    if (members.size() <= 2) shown.insert(shown.end(), members.begin(), members.end());
  }
  if (!shown.empty()) session.note(concat(what, ": ", quote_some(shown, most_listed)));
}

/// Hidden files are the owner's, and hold secrets as ".env" and ".netrc" do. Only Git LFS's patterns are the model's.
bool is_private(std::string_view path) {
  const std::string_view file = file_of(path);
  return file.starts_with('.') && file != ".gitattributes";
}

class Choice {
 public:
  Choice(const CheckpointView& checkpoint, const std::vector<std::string>& names, const std::vector<Converted>& models,
         const Session& session)
      : checkpoint_(checkpoint),
        models_(models),
        session_(session),
        has_config_(std::any_of(names.begin(), names.end(), is_config_name)),
        lends_components_(are_from_elsewhere(models, names)) {
    for (const std::string& name : names) {
      const std::string_view folder = folder_of(name);
      if (folder.empty() || model_in(folder) != nullptr || inner_.contains(folder) || !is_weights(name)) continue;
      inner_.emplace(folder, judge_folder_of(name));
    }
    for (const std::string& name : names) sort(name);
  }

  std::vector<std::string> conclude() {
    tell(session_, "left out trainer state", trainer_state_);
    tell(session_, "left out hidden files", hidden_);
    tell(session_, "left out other weights", weights_);
    tell(session_, "left out the subfolders of a folder that has no config", strays_);
    tell(session_, "copied as they are, with their weights unconverted", submodels_);
    return std::move(copied_);
  }

 private:
  /// What a subfolder with weights is.
  enum class Inner { copy_of_the_model, submodel, other };

  const Converted* model_in(std::string_view folder) const {
    const auto found =
        std::find_if(models_.begin(), models_.end(), [&](const Converted& model) { return model.folder == folder; });
    return found == models_.end() ? nullptr : &*found;
  }

  bool is_weights(const std::string& path) const {
    constexpr std::array globs{
        "*.h5",   "*.msgpack", "*.ot",       "*.onnx",     "*.onnx?data", "*.tflite",       "*.keras",
        "*.ggml", "*.distcp",  "*.metadata", "*.pdparams", "*.ckpt.*",    "saved_model.pb", "openvino_model*.xml",
        "*.nemo"};
    constexpr std::array telling_names{"*model*", "*weight*", "consolidated*"};
    const std::string file = lower_case(file_of(path));
    if (is_index_name(file) || matches_any(file, globs)) return true;
    const std::string_view suffix = suffix_of(file);
    if (!is_one_of(suffix, ".bin .npz .npy .pkl .pickle")) return !suffix.empty() && session_.find_format(file);
    // Tokenizers and feature extractors keep their tables under these suffixes too.
    if (file.find("token") != std::string::npos) return false;
    if (matches_any(file, telling_names) || file.find("-of-") != std::string::npos) return true;
    return suffix == ".bin" && has_torch_signature(path);
  }

  bool has_torch_signature(const std::string& path) const {
    try {
      const auto source = checkpoint_.companion(path);
      const std::string head = source ? source->read(0, std::min<std::uint64_t>(source->size(), 4)) : "";
      return head == "PK\3\4" || head.starts_with("\x80\2");
    } catch (const Error& error) {
      // A link that is not followed is an error only if the file is to be copied.
      if (error.code() == Errc::denied) return false;
      throw;
    }
  }

  /// What kind of model the config in a folder is for; none if it has no config.
  std::optional<std::string> kind_in(std::string_view folder) const {
    for (const std::string_view name : {config_name, adapter_config_name}) {
      try {
        const auto settings = config::Config::of(checkpoint_, concat(folder, name), session_);
        if (!settings) continue;
        const Value* type = settings->find({settings->find({"model_type"}) != nullptr ? "model_type" : "_class_name"});
        return type != nullptr ? type->text : concat(folder, name);
      } catch (const Error&) {
        break;
      }
    }
    return std::nullopt;
  }

  /// Trainers and exporters save the same model again in subfolders, where others keep a part that it needs.
  Inner judge_folder_of(const std::string& weights) const {
    const auto kind = kind_in(folder_of(weights));
    if (!kind) return Inner::other;
    return kind == kind_in("") || folder_is_component(weights) ? Inner::copy_of_the_model : Inner::submodel;
  }

  /// One of a pipeline, whose tensors the user has left out.
  bool folder_is_component(std::string_view path) const {
    return !lends_components_ && !models_.front().folder.empty() && is_component_folder(folder_of(path));
  }

  bool was_converted(const std::string& path) const {
    const auto name = parse_weight_name(path, session_);
    return std::any_of(models_.begin(), models_.end(), [&](const Converted& model) {
      if (model.folder != folder_of(path)) return false;
      const auto source = parse_weight_name(model.folder + model.source_file, session_);
      return name && source ? name->is_rival_of(*source) && name->suffix == source->suffix
                            : without_numbers(file_of(path)) == without_numbers(model.source_file);
    });
  }

  void sort(const std::string& path) {
    for (std::size_t begin = 0, end = 0; (end = path.find('/', begin) + 1) > 0; begin = end) {
      const std::string folder = path.substr(0, end);
      const auto inner = inner_.find(folder);
      const Inner kind = inner == inner_.end() ? Inner::other : inner->second;
      std::set<std::string>* list = is_trainer_state(folder.substr(begin)) ? &trainer_state_
                                    : !has_config_                         ? &strays_
                                    : kind == Inner::copy_of_the_model     ? &weights_
                                    : kind == Inner::submodel              ? &submodels_
                                                                           : nullptr;
      if (list == nullptr) continue;
      list->insert(folder);
      if (list == &submodels_) copy_unless_private(path);
      return;
    }
    if (file_of(path) == ".git" || was_converted(path)) return;
    const Converted* model = model_in(folder_of(path));
    // transformers would look for the adapter's weights, or put them on top of the model.
    const bool is_stray_adapter =
        file_of(path) == adapter_config_name && model != nullptr && model->family != Family::adapter;
    if (is_trainer_state(file_of(path))) {
      trainer_state_.insert(path);
    } else if (is_stray_adapter || is_weights(path)) {
      weights_.insert(path);
    } else {
      copy_unless_private(path);
    }
  }

  void copy_unless_private(const std::string& path) {
    if (is_private(path)) {
      hidden_.insert(path);
    } else {
      copied_.push_back(path);
    }
  }

  const CheckpointView& checkpoint_;
  const std::vector<Converted>& models_;
  const Session& session_;
  bool has_config_;
  bool lends_components_;  ///< A pipeline's components that the weights lack are copied.
  std::map<std::string, Inner, std::less<>> inner_;
  std::vector<std::string> copied_;
  std::set<std::string> trainer_state_;
  std::set<std::string> hidden_;
  std::set<std::string> weights_;
  std::set<std::string> strays_;
  std::set<std::string> submodels_;
};

}  // namespace

bool are_from_elsewhere(const std::vector<Converted>& models, const std::vector<std::string>& names) {
  const auto has_file = [](const Converted& model) { return !model.source_file.empty(); };
  const auto is_from_here = [&names](const Converted& model) {
    return models::is_among(model.folder + model.source_file, names);
  };
  return std::any_of(models.begin(), models.end(), has_file) &&
         std::none_of(models.begin(), models.end(), is_from_here);
}

bool is_config_name(std::string_view name) {
  return name == config_name || name == adapter_config_name || name == "params.json" || is_pipeline_index(name);
}

bool is_read_by_loaders(std::string_view path) {
  const std::string_view file = file_of(path);
  return models::is_tokenizer_file(file) || models::is_among(file, models::quantiser_files) ||
         file.ends_with("processor_config.json") || file == "generation_config.json";
}

std::vector<std::string> choose_companions(const CheckpointView& checkpoint, const std::vector<std::string>& names,
                                           const std::vector<Converted>& models, const Session& session) {
  return Choice{checkpoint, names, models, session}.conclude();
}

}  // namespace ferry::index
