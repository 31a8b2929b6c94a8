#include "folder_writer.hpp"

#include <map>
#include <set>

#include "expected_names.hpp"
#include "ferry/names.hpp"
#include "model_config.hpp"
#include "old_files.hpp"
#include "pipeline.hpp"
#include "quantisation.hpp"
#include "shard_writer.hpp"

namespace ferry::index {
namespace {

class FolderWriter {
 public:
  explicit FolderWriter(Layout& layout) : layout_(layout), folders_(layout), models_(find_models(folders_)) {}

  void write() {
    const bool is_pipeline = !models_.front().folder.empty();
    supersede_rivals(models_, folders_);
    write_companions();
    report_stale_companions(folders_);
    if (!is_pipeline) {
      check_config_exists(models_.front());
      check_names(models_.front());
    }
    // The weights come last, so that nobody finds them beside an old config.
    if (!is_pipeline) return write_weights(layout_, models_.front().single_name);
    std::vector<std::string> roots;
    roots.reserve(models_.size());
    for (const Model& model : models_) roots.push_back(model.root);
    const Value metadata = folders_.checkpoint.metadata();
    for (const Model& model : models_)
      layout_.write_subtree(model.root, model.single_name, metadata_of_component(metadata, model.root, roots));
  }

 private:
  /// By path, the configs that had to change. A component's follows its first variant.
  std::map<std::string, std::string> fit_configs() const {
    std::map<std::string, std::string> edited;
    std::set<std::string_view> done;
    for (const Model& model : models_) {
      auto settings = model.family != Family::adapter && done.insert(model.folder).second
                          ? folders_.config_of(model.folder)
                          : std::nullopt;
      if (!settings) continue;
      const std::string path = concat(model.folder, config_name);
      fit_config(*settings, path, model.tensors, model.root.empty() ? entry_name(layout_, model.single_name) : "",
                 layout_);
      const bool is_described = has_quantiser_file(
          folders_.source_has(path) ? folders_.source_names : folders_.destination_names, model.folder);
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
    for (const std::string& name :
         choose_companions(folders_.checkpoint, folders_.source_names, {models_.begin(), models_.end()}, layout_)) {
      if (edited.contains(name)) continue;
      const auto source = folders_.checkpoint.companion(name);
      if (!source) throw Error(Errc::unsupported, "cannot copy the companion " + quote(name), "rename or remove it");
      if (const auto old = old_file(name); !old || !has_same_bytes(*old, *source))
        layout_.create_file(name).append_source(*source);
    }
  }

  void check_config_exists(const Model& model) const {
    const auto gets = [this](const auto& is_it) {
      return std::any_of(folders_.source_names.begin(), folders_.source_names.end(), is_it) ||
             std::any_of(folders_.destination_names.begin(), folders_.destination_names.end(), is_it);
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
    if (!folders_.source_has(model.family == Family::adapter ? adapter_config_name : config_name)) return;
    for (const WeightName& name : weight_names(folders_.source_names, layout_)) {
      const bool lists_names = name.role == WeightName::Role::index ||
                               (name.role == WeightName::Role::single && name.suffix == ".safetensors");
      if (name.folder.empty() && name.family == model.family && lists_names)
        return compare_names(model.tensors, folders_.checkpoint, name, layout_);
    }
  }

  Layout& layout_;
  Folders folders_;
  std::vector<Model> models_;
};

}  // namespace

void write_folder(Layout& layout) { FolderWriter{layout}.write(); }

}  // namespace ferry::index
