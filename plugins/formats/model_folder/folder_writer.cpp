#include "folder_writer.hpp"

#include <map>
#include <set>

#include "ferry/names.hpp"
#include "fit.hpp"
#include "model_config.hpp"
#include "models/layouts.hpp"
#include "old_files.hpp"
#include "pipeline.hpp"
#include "quantisation.hpp"
#include "reference.hpp"
#include "shard_writer.hpp"

namespace ferry::index {
namespace {

class FolderWriter {
 public:
  explicit FolderWriter(Layout& layout) : layout_(layout), folders_(layout), models_(find_models(folders_)) {}

  void write() {
    const bool is_pipeline = !models_.front().folder.empty();
    const std::map<std::string, std::string> edited_configs = prepare_configs();
    if (!is_pipeline) refuse_merge_beside_adapter(models_.front());
    supersede_rivals(models_, folders_);
    write_companions(edited_configs);
    report_stale_companions(folders_);
    if (!is_pipeline && edited_configs.empty()) check_config_exists(models_.front());
    // The weights come last, so that nobody finds them beside an old config.
    if (!is_pipeline) return write_weights(layout_, models_.front().single_name);
    std::vector<std::string> roots;
    roots.reserve(models_.size());
    for (const Model& model : models_) roots.push_back(model.root);
    const Value metadata = folders_.checkpoint.metadata();
    for (const Model& model : models_)
      layout_.write_subtree(model.root, model.single_name, metadata_of_component(metadata, model.root, roots));
  }

  void write_consolidated() {
    if (!layout_.name().empty())
      throw Error(Errc::invalid_argument, "this format is a folder", "end the destination with '/'");
    if (layout_.part_count() > 1)
      throw Error(Errc::invalid_argument, "Meta's and Mistral's code cannot read shards", "leave out --layout-like");
    const auto params = config::Config::of(folders_.checkpoint, models::params_file, layout_);
    if (!params) layout_.warn("the folder gets no params.json, so Meta's code cannot load it");
    write_companions({});
    // Meta's code takes every .pth for a rank, and Mistral's refuses a folder with both kinds of file.
    layout_.supersede("consolidated.*.pth");
    layout_.supersede(models::mistral_weights_file);
    if (params && models::are_mistral_params(params->root()))
      return layout_.write_part(0, "safetensors", models::mistral_weights_file);
    layout_.write_part(0, "torch-zip", "consolidated.00.pth");
  }

 private:
  /// Edits each model's config, and checks the weights against it. Returns the configs that changed, by path.
  std::map<std::string, std::string> prepare_configs() const {
    std::map<std::string, std::string> edited;
    std::set<std::string_view> done;
    models::Fit misfit;
    for (const Model& model : models_) {
      // A component's config follows its first variant.
      if (!done.insert(model.folder).second) continue;
      const bool is_adapter = model.family == Family::adapter;
      const std::string path = concat(model.folder, is_adapter ? adapter_config_name : config_name);
      const std::vector<config::Edit> edits = edits_for(model);
      auto settings = is_adapter ? adapter_config(path, !edits.empty()) : folders_.config_of(model.folder);
      if (!settings && !edits.empty()) settings = new_config(path);
      if (is_lone_shard(model)) misfit.faults.push_back(quote(model.source_file) + " is only one shard of several");
      if (is_adapter) check_model(model, config::Config{std::string_view{"{}"}, layout_}, {}, misfit);
      if (!settings) continue;
      const models::Reference changes = changes_by(edits, *settings);
      // Before the config is fitted, which then goes by the user's values, and after, so that they stand.
      for (const config::Edit& edit : edits) config::apply(edit, *settings);
      if (!is_adapter) {
        fit_config(*settings, path, model.tensors, model.root.empty() ? entry_name(layout_, model.single_name) : "",
                   layout_);
        for (const config::Edit& edit : edits) config::apply(edit, *settings);
        check_model(model, *settings, changes, misfit);
      }
      if (settings->is_changed()) {
        edited[path] = settings->bytes();
      } else if (const auto fault = encoding_fault(*settings, path)) {
        layout_.warn(*fault);
      }
    }
    report(misfit);
    return edited;
  }

  /// In a pipeline, a key starts with the name of its component.
  std::vector<config::Edit> edits_for(const Model& model) const {
    std::vector<config::Edit> own;
    for (config::Edit& edit : config::parse_edits(layout_.option(models::config_option.name).value_or(""))) {
      const auto is_for = [&edit](const Model& one) { return one.root.empty() || is_under(edit.key, one.root); };
      if (std::none_of(models_.begin(), models_.end(), is_for)) {
        throw Error(Errc::invalid_argument, concat("--config ", quote(edit.key), " names no component of the pipeline"),
                    concat("start the key with one, as in ", quote(concat(model.root, '.', edit.key))));
      }
      if (!is_for(model)) continue;
      if (!model.root.empty()) edit.key.erase(0, model.root.size() + 1);
      own.push_back(std::move(edit));
    }
    return own;
  }

  /// An adapter's config says nothing of its tensors that is checked here, so it is read only to be edited.
  std::optional<config::Config> adapter_config(const std::string& path, bool is_edited) const {
    if (!is_edited) return std::nullopt;
    return config::Config::of(folders_.source_has(path) ? folders_.checkpoint : layout_.destination(), path, layout_);
  }

  config::Config new_config(const std::string& path) const {
    if (folders_.source_has(path) || folders_.destination_has(path))
      throw Error(Errc::malformed, concat("--config cannot edit ", quote(path), ", which is no JSON object"),
                  "mend it first");
    if (folders_.source_has(std::string{models::params_file}))
      throw Error(Errc::invalid_argument, "--config cannot edit params.json in this kind of folder",
                  "pass --layout hf for a folder with a config.json, or --to meta for one with a consolidated file");
    return {std::string_view{"{}\n"}, layout_};
  }

  /// Whether all tensors come from one numbered shard that was named by itself. Its folder's shards are companions.
  bool is_lone_shard(const Model& model) const {
    // A split GGUF opens whole by any one part's name.
    if (!is_one_shard_of_many(model.source_file) || suffix_of(model.source_file) == ".gguf" ||
        folders_.source_has(model.folder + model.source_file))
      return false;
    return std::all_of(model.tensors.begin(), model.tensors.end(), [&model](const HeldTensor& tensor) {
      return tensor.info().has_data && tensor.holder.tensor_source(tensor.index).file_name() == model.source_file;
    });
  }

  /// What the edits will do to a config's sizes, as a reference without tensors.
  static models::Reference changes_by(const std::vector<config::Edit>& edits, const config::Config& settings) {
    models::Reference changes;
    for (const config::Edit& edit : edits) {
      if (!edit.value || !edit.value->is(Value::Kind::integer)) continue;
      changes.new_sizes.push_back(edit.value->bits);
      const std::vector<std::string_view> words = split(edit.key, '.');
      const Value* old = edit.key.ends_with("vocab_size") ? settings.find({words.begin(), words.end()}) : nullptr;
      if (old != nullptr) changes.old_vocabularies.emplace_back(edit.key, old->bits);
    }
    return changes;
  }

  void check_model(const Model& model, const config::Config& settings, const models::Reference& changes,
                   models::Fit& misfit) const {
    const bool is_from_source =
        folders_.source_has(concat(model.folder, model.family == Family::adapter ? adapter_config_name : config_name));
    const Value metadata = folders_.checkpoint.metadata();
    const ReferenceWeights reference{model, folders_};
    FitQuestion question{
        settings,
        model.tensors,
        model.single_name,
        metadata,
        has_quantiser_file(is_from_source ? folders_.source_names : folders_.destination_names, model.folder),
        changes,
        model.root.empty() ? 0 : model.root.size() + 1};
    if (is_from_source) question.reference.tensors = reference.tensors();
    question.reference.is_quantised_anew = layout_.option("quantize").has_value();
    const models::Fit fit = check_fit(question);
    const std::string place = model.root.empty() ? "" : concat("in ", quote(model.folder), ", ");
    for (const std::string& warning : fit.warnings) layout_.warn(place + warning);
    for (const std::string& fault : fit.faults) misfit.faults.push_back(place + fault);
    // A component's flags would need its name in them.
    if (model.root.empty()) misfit.remedies = fit.remedies;
  }

  void report(const models::Fit& misfit) const {
    if (layout_.flag_option(models::partial_option.name, false)) {
      for (const std::string& fault : misfit.faults) layout_.warn("the model is partial: " + fault);
      return;
    }
    models::require_fit(misfit, "write the folder as it is");
  }

  /// transformers applies an adapter that it finds in a model's folder. Nothing shows whether weights have it folded in
  /// already, so they may only take the place of weights that lie beside it now.
  void refuse_merge_beside_adapter(const Model& model) const {
    if (model.family == Family::adapter || !folders_.destination_has(adapter_config_name)) return;
    if (!model.is_computed() && models::has_model_and_adapter(folders_.destination_names)) return;
    throw Error(Errc::invalid_argument,
                concat("the folder holds ", quote(adapter_config_name),
                       ", so transformers would put that adapter on top of the new weights"),
                "write to another folder, or move the adapter out of this one");
  }

  /// A file that is the same needs no replacing, and so no --force.
  std::optional<Source> old_file(const std::string& name) const {
    try {
      return layout_.destination().companion(name);
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  void write_companions(const std::map<std::string, std::string>& edited) {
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
    const auto is_its_config = [is_adapter](std::string_view name) {
      return is_adapter ? name == adapter_config_name : name == config_name || is_pipeline_index(name);
    };
    if (gets(is_its_config)) return;
    if (gets([](std::string_view name) { return name == models::params_file; })) {
      return layout_.warn(
          "the folder gets no config.json, so transformers cannot load it, and Meta's and Mistral's code needs one "
          "consolidated file; pass --layout hf for the first, or --to meta for the second");
    }
    const std::string text =
        is_adapter ? "the folder gets no adapter_config.json, so PEFT cannot load it; take one from the adapter"
                   : "the folder gets no config.json, so transformers cannot load it; take one from a model";
    if (!is_adapter && !gets(is_config_name)) return layout_.note(text + " with --companions DIR");
    layout_.warn(text + " with --companions DIR");
  }

  Layout& layout_;
  Folders folders_;
  std::vector<Model> models_;
};

}  // namespace

void write_folder(Layout& layout) { FolderWriter{layout}.write(); }

void write_consolidated(Layout& layout) { FolderWriter{layout}.write_consolidated(); }

}  // namespace ferry::index
