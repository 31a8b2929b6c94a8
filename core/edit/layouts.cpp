#include "edit/layouts.hpp"

#include "edit/model_facts.hpp"
#include "edit/root_check.hpp"
#include "edit/transforms.hpp"
#include "ferry/edits.h"
#include "model/ledger.hpp"
#include "models/config_edits.hpp"
#include "models/files.hpp"
#include "models/ggml.hpp"
#include "models/layouts.hpp"
#include "models/maps.hpp"
#include "models/names.hpp"

namespace ferry::core {
namespace {

models::LayoutClues clues_of(const Checkpoint& checkpoint) {
  const auto read_json = [&checkpoint](std::string_view file_name) {
    try {
      const auto file = read_config(checkpoint, file_name);
      return file ? file->root() : Value{};
    } catch (const Error& error) {
      // Whatever needs the file will say what is wrong with it. Moving tensors does not.
      if (error.code() == Errc::cancelled) throw;
      return Value{};
    }
  };
  return {checkpoint.format, checkpoint.metadata(),
          [&checkpoint](std::string_view name) { return checkpoint.find(name) != FERRY_NO_TENSOR; },
          [&checkpoint] { return names_of(checkpoint); }, read_json};
}

/// Returns whether anything changed.
bool run_layout_transform(std::unique_ptr<Checkpoint>& checkpoint, Settings settings, const Operands& adapters,
                          Session& session, std::string_view dtype = {}) {
  const Extension& transform = transform_named(FERRY_LAYOUT_TRANSFORM, session.context().registry);
  std::erase_if(settings, [](const auto& setting) { return setting.second.empty(); });
  const Session::StepOptions options{session, transform, settings};
  auto made = run_transform(transform, *checkpoint, adapters, dtype, session);
  if (!made) return false;
  checkpoint = std::move(made);
  checkpoint->chosen_layout.clear();
  return true;
}

/// Without one of these llama.cpp still loads a model, and computes another: with the embedding as its head, with an
/// unscaled rope, or without that bias. So only the ledger shows that it is missing.
void require_optional_gguf_tensors(const Checkpoint& checkpoint) {
  if (!checkpoint.ledger || !checkpoint.ledger->is_restructured) return;
  const std::vector<Ledger::Entry>& opened = checkpoint.ledger->entries;
  const auto is_embedding = [](const Ledger::Entry& entry) { return entry.name == models::gguf_embedding; };
  if (std::none_of(opened.begin(), opened.end(), is_embedding)) return;
  const auto has = [&checkpoint](std::string_view name) { return checkpoint.find(name) != FERRY_NO_TENSOR; };
  std::vector<std::string_view> lost;
  for (const Ledger::Entry& entry : opened) {
    const std::string& name = entry.name;
    if (entry.is_dropped_tie || has(name)) continue;
    const std::string weight = models::weight_of_bias(name);
    if (models::is_optional_to_llama_cpp(name) || (!weight.empty() && has(weight))) lost.emplace_back(name);
  }
  if (lost.empty()) return;
  throw Error(Errc::invalid_argument, concat("without ", quote_some(lost), " it would load, but as another model"),
              "leave those tensors as they are; if that other model is meant, write a GGUF file with --layout keep");
}

}  // namespace

std::string layout_of(const Checkpoint& checkpoint) {
  const std::string& chosen = checkpoint.chosen_layout;
  return chosen.empty() || chosen == FERRY_KEEP_LAYOUT ? models::detect_layout(clues_of(checkpoint)) : chosen;
}

std::string layout_for_saving(const Checkpoint& checkpoint, std::string_view format, bool is_model_folder) {
  if (!checkpoint.chosen_layout.empty()) return {};
  // Whether a model is mapped depends on these files, so one that cannot be read must not pass for an absent one.
  if (format == models::gguf_layout) {
    for (const std::string_view name : {models::config_file, models::params_file}) read_config(checkpoint, name);
  }
  return std::string{models::needed_layout(clues_of(checkpoint), format, is_model_folder)};
}

void require_fit_for_folder(const Checkpoint& checkpoint, const Checkpoint& present, bool is_format_chosen,
                            const Session& session) {
  // A change of layout has seen to the root, and is the user's choice.
  if (!checkpoint.chosen_layout.empty() && checkpoint.chosen_layout != FERRY_KEEP_LAYOUT) return;
  if (checkpoint.companion(models::config_file) != nullptr)
    return require_model_within_root(checkpoint, checkpoint, session);
  const models::LayoutClues there = clues_of(present);
  if (!there.read_json(models::config_file).is(Value::Kind::dict)) return;
  require_model_within_root(checkpoint, present, session);
  if (is_format_chosen || !checkpoint.chosen_layout.empty() || session.option("partial") == "true") return;
  models::LayoutClues with_that_config = clues_of(checkpoint);
  with_that_config.read_json = there.read_json;
  if (models::needed_layout(with_that_config, "", true).empty()) return;
  throw Error(
      Errc::invalid_argument,
      concat("the weights have the layout ", quote(layout_of(checkpoint)),
             ", and the config in the destination is for another"),
      "to convert them to fit it, name a folder with that config by --companions; to leave them, pass --partial");
}

void require_true_architecture(const Checkpoint& checkpoint) {
  const Value* claimed = checkpoint.find_metadata(std::string{models::gguf_architecture_key});
  const std::vector<models::MapFile> maps = models::built_in_maps(models::gguf_layout);
  const auto is_claimed = [claimed](const models::MapFile& map) {
    return claimed != nullptr && map.name == claimed->text;
  };
  if (std::none_of(maps.begin(), maps.end(), is_claimed) ||
      models::detect_layout(clues_of(checkpoint)) == models::gguf_layout ||
      !layout_for_saving(checkpoint, models::gguf_layout, false).empty())
    return;
  throw Error(
      Errc::invalid_argument,
      concat("the file would claim the architecture ", quote(claimed->text), ", and llama.cpp could not load it"),
      "give the model's config and tokenizer with --companions, and no --layout; or leave out that --metadata for "
      "a plain container");
}

void require_loadable(std::unique_ptr<Checkpoint>& checkpoint, std::string_view format, Session& session) {
  if (format != models::gguf_layout || !checkpoint->ledger || !checkpoint->ledger->is_restructured ||
      checkpoint->chosen_layout == FERRY_KEEP_LAYOUT || !models::missing_gguf_key(checkpoint->metadata()).empty())
    return;
  // Asked for the layout that the model has, the transform only checks it.
  run_layout_transform(checkpoint, {{"from-layout", std::string{format}}, {"to-layout", std::string{format}}}, {},
                       session);
  require_optional_gguf_tensors(*checkpoint);
}

bool is_consolidated_model(const Checkpoint& checkpoint) {
  return checkpoint.chosen_layout.empty() && checkpoint.companion(models::params_file) != nullptr &&
         checkpoint.companion(models::config_file) == nullptr &&
         models::folder_format_of(layout_of(checkpoint)) == models::consolidated_format;
}

void require_ties_are_optional(std::string_view layout) {
  if (!models::needs_every_tied_name(layout)) return;
  throw Error(Errc::invalid_argument,
              concat("the readers of the layout ", quote(layout), " need every name of a tied weight"),
              "leave out --tied drop");
}

void settle_params(std::unique_ptr<Checkpoint>& checkpoint, Session& session) {
  // The transform has seen to a layout that was chosen.
  if (!checkpoint->chosen_layout.empty() || checkpoint->companion(models::params_file) == nullptr) return;
  const bool is_partial = session.option("partial") == "true";
  const std::string layout = layout_of(*checkpoint);
  if (models::folder_format_of(layout) != models::consolidated_format) {
    if (is_partial) return;
    throw Error(Errc::invalid_argument, "the weights do not have the names that the readers of params.json need",
                "give the model's own config and --layout meta or mistral; to write them as they are, pass --partial");
  }
  const Ledger* ledger = checkpoint->ledger.get();
  const bool is_edited = session.is_unused(config::edits_option) ||
                         (ledger != nullptr && (ledger->is_restructured || !ledger->dropped_ties.empty()));
  if (!is_edited || checkpoint->companion(models::config_file) != nullptr) return;
  if (!is_partial && ledger != nullptr && !ledger->dropped_ties.empty()) require_ties_are_optional(layout);
  run_layout_transform(checkpoint, {{"from-layout", layout}, {"to-layout", layout}}, {}, session);
}

void change_layout(std::unique_ptr<Checkpoint>& checkpoint, const std::string& from, const std::string& to,
                   std::string_view dtype, Session& session) {
  if (to != FERRY_KEEP_LAYOUT) {
    const std::string present = from.empty() ? layout_of(*checkpoint) : from;
    if (present == models::gguf_layout && to != present) require_optional_gguf_tensors(*checkpoint);
    if (present != models::gguf_layout) require_model_within_root(*checkpoint, *checkpoint, session);
    run_layout_transform(checkpoint, {{"from-layout", present}, {"to-layout", to}}, {}, session, dtype);
  }
  checkpoint->chosen_layout = to;
}

void apply_map(std::unique_ptr<Checkpoint>& checkpoint, const std::string& path, bool is_reversed,
               std::string_view dtype, Session& session) {
  run_layout_transform(checkpoint, {{is_reversed ? "from-map" : "map", path}}, {}, session, dtype);
  // What a map makes is the user's own choice. What comes back through one is a model like any other.
  checkpoint->chosen_layout = is_reversed ? "" : FERRY_KEEP_LAYOUT;
}

void in_layout_of_adapters(std::unique_ptr<Checkpoint>& checkpoint, const Operands& adapters,
                           const std::string& stated_layout, Session& session,
                           const std::function<void(const Operands&)>& fold) {
  const std::string from = stated_layout.empty() ? layout_of(*checkpoint) : stated_layout;
  const Extension* transform = session.context().registry.find(ExtensionKind::transform, FERRY_LAYOUT_TRANSFORM);
  const std::unique_ptr<const Checkpoint> base = from.empty() || transform == nullptr ? nullptr : checkpoint->copy();
  bool has_changed = false;
  try {
    has_changed = base && run_layout_transform(checkpoint, {{"from-layout", from}}, adapters, session);
  } catch (const Error& error) {
    // No one set of names may suit them all. Any other cause shows again with one of them.
    if (error.code() != Errc::unsupported || adapters.all().size() < 2) throw;
    for (std::size_t index = 0; index < adapters.all().size(); ++index)
      in_layout_of_adapters(checkpoint, adapters.only(index), from, session, fold);
    return;
  }
  fold(adapters);
  if (!has_changed) return;
  // Given the base before the adapters, the transform undoes just what it did for them.
  std::vector<OperandRequest> requests{{"", base.get(), 1}};
  for (const ferry_operand& adapter : adapters.all())
    requests.push_back({"", static_cast<const Checkpoint*>(adapter.checkpoint), 1});
  const Operands like{*checkpoint, *transform, requests, {}};
  run_layout_transform(checkpoint, {{"from-layout", from}, {"to-layout", from}}, like, session);
  checkpoint->chosen_layout = base->chosen_layout;
}

}  // namespace ferry::core
