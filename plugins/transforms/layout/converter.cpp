#include "converter.hpp"

#include "computed_tensors.hpp"
#include "ferry/spelling.hpp"
#include "from_gguf.hpp"
#include "models/config_edits.hpp"
#include "models/files.hpp"
#include "models/ggml.hpp"
#include "models/layouts.hpp"
#include "models/maps.hpp"
#include "models/model.hpp"
#include "models/quantised.hpp"
#include "settings_file.hpp"
#include "table_moves.hpp"
#include "to_gguf.hpp"

namespace ferry::layout {
namespace {

constexpr const char* config_hint =
    "name the model's folder as the source, or a folder with its config.json with --companions";

bool is_hf(std::string_view layout) { return layout == models::hf_layout || layout == models::fused_layout; }

std::string model_type_of(const Value& config) {
  const Value* type = config.find("model_type");
  return type != nullptr ? type->text : "";
}

/// "torchtitan" stands for its older generations too, when it is read.
std::vector<models::MapFile> map_files_for(std::string_view layout, Direction direction) {
  std::vector<models::MapFile> files = models::built_in_maps(layout);
  for (const models::MapFile& file : models::built_in_maps()) {
    if (direction == Direction::backward && file.layout.starts_with(concat(layout, '-'))) files.push_back(file);
  }
  return files;
}

std::string place_of(const SettingsFile& settings) { return settings.name.empty() ? "the metadata" : settings.name; }

[[noreturn]] void unaccounted(const std::vector<std::string>& names, std::string_view by) {
  throw Error(Errc::unsupported,
              concat(by, " has no place for ", count_of(names.size(), "tensor"), ": ", quote_some(names)),
              "check that the config is this model's; if its weights are under one key, name it with --root; only what "
              "the model computes nothing with, such as a trainer's state, can be left out with --exclude");
}

}  // namespace

Value read_config(const CheckpointView& checkpoint, const Session& session) {
  auto file = config::Config::of(checkpoint, models::config_file, session);
  const std::vector<config::Edit> edits = config::parse_edits(session.option(config::edits_option).value_or(""));
  if (!file && edits.empty()) return {};
  if (!file) file.emplace(std::string_view{"{}"}, session);
  for (const config::Edit& edit : edits) config::apply(edit, *file);
  return file->root();
}

void require_layout(std::string_view name) {
  std::set<std::string> known{std::string{models::hf_layout}, std::string{models::fused_layout},
                              std::string{models::diffusers_layout}};
  for (const models::MapFile& file : models::built_in_maps()) {
    if (file.layout != models::shared_maps) known.emplace(file.layout);
  }
  if (known.contains(std::string{name})) return;
  throw Error(Errc::invalid_argument, "there is no layout " + quote(name),
              choice_hint(name, {known.begin(), known.end()}));
}

Converter::Converter(const CheckpointView& input, Catalog& catalog, std::string_view cast)
    : input_(input),
      catalog_(catalog),
      cast_(cast),
      config_(read_config(input, catalog)),
      weights_(input, config_.find(models::quantisation_key) != nullptr, catalog) {}

void Converter::convert(std::string_view from, std::string_view to) {
  if (models::hub_of(from) != models::hub_of(to))
    throw Error(Errc::invalid_argument,
                concat("the layouts ", quote(from), " and ", quote(to), " are for different kinds of model"));
  if (from == to && !is_hf(from)) return to == models::gguf_layout ? require_loadable_gguf() : restore_settings(to);
  if (to == models::gguf_layout) weights_.require_finite();
  drop_trainer_state();
  const bool had_root = !strip_root(from).empty();
  if (!is_hf(from) && from != models::hub_of(from)) apply(map_for(from, Direction::backward), Direction::backward);
  if (is_hf(from) || to == models::fused_layout) {
    // The layout was told from the names with their root.
    const bool is_fused =
        from == models::fused_layout || (had_root && is_hf(from) && loading().are_loaded_names(weights_.names()));
    change_between_hf_layouts(is_fused, to == models::fused_layout);
  }
  if (is_hf(to) || to == models::hub_of(to)) return;
  const NamedMap named = map_for(to, Direction::forward);
  // A folder for transformers is checked as it is written, but those of trainers have no config by then.
  const bool must_be_whole =
      !named.map.is_complete && is_hf(models::hub_of(to)) && !catalog_.flag_option(models::partial_option.name, false);
  const models::Fit fit = must_be_whole ? fit_to_class() : models::Fit{};
  // The map's own complaints come first, since they name its line.
  apply(named, Direction::forward);
  models::require_fit(fit, "convert them as they are");
}

models::Fit Converter::fit_to_class() const {
  std::vector<models::StoredTensor> tensors;
  for (const std::string_view name : weights_.names()) {
    const std::string own{name};
    tensors.push_back({name, weights_.shape(own), is_castable(weights_.dtype(own))});
  }
  return models::check_fit({json_file_text(config_), catalog_}, tensors, {}, true);
}

/// A layout's own readers cannot do without its settings file, which a lone file of weights lacks.
void Converter::restore_settings(std::string_view layout) {
  if (models::hub_of(layout) != models::hf_layout) return;
  if (models::folder_format_of(layout) == models::consolidated_format && input_.companion(models::params_file))
    return revise_settings(layout);
  const auto named = model_type_of(config_).empty() ? std::nullopt : find_map(layout, Direction::forward);
  if (!named || !named->map.settings) return;
  within([&] { return named->label; },
         [&] {
           write_settings(*named->map.settings, {named->map, config_, weights_, input_});
         });
}

/// The weights are checked as the transformers model that they stand for, whose config also takes the user's edits.
void Converter::revise_settings(std::string_view layout) {
  const bool has_edits = catalog_.option(config::edits_option).has_value();
  Converter as_hf{input_, catalog_};
  try {
    const NamedMap named = as_hf.map_for(layout, Direction::backward);
    if (!has_edits && !as_hf.match(named, Direction::backward).unmatched.empty()) return;
  } catch (const Error& error) {
    // With settings or tensors that no map knows, it cannot be told which tensors there must be.
    if (error.code() != Errc::unsupported || has_edits) throw;
    return;
  }
  if (!catalog_.flag_option(models::partial_option.name, false)) {
    try {
      as_hf.convert(layout, models::hf_layout);
    } catch (Error& error) {
      error.suggest(
          "give all of the model's weights, or mend its settings with --config; to write them as they are, pass "
          "--partial");
      throw;
    }
    models::require_fit(as_hf.fit_to_class(), "write them as they are");
  }
  if (!has_edits) return;
  config_ = as_hf.config_;
  const NamedMap named = map_for(layout, Direction::forward);
  if (!named.map.settings) return;
  within([&] { return named.label; },
         [&] {
           write_settings(*named.map.settings, {named.map, config_, weights_, input_});
         });
}

void Converter::write_settings(const SettingsFile& file, const Scope& scope) {
  companions_[file.name] = json_file_text(settings_from_config(file, scope));
  companions_[std::string{models::config_file}] = std::nullopt;
}

void Converter::require_loadable_gguf() {
  if (catalog_.option(config::edits_option) && !input_.companion(models::config_file))
    throw Error(Errc::invalid_argument, "--config has no effect on a GGUF model",
                "change its settings with --metadata");
  try {
    config_ = {};
    std::optional<NamedMap> named;
    try {
      named = find_map(models::gguf_layout, Direction::backward);
    } catch (const Error& error) {
      // With settings that no map knows, it cannot be told which tensors there must be.
      if (error.code() != Errc::unsupported) throw;
    }
    if (!named) return;
    require_runnable(named->map, metadata());
    Scope{named->map, config_, weights_, input_}.require(named->map.requirements);
    const Matched matched = match(*named, Direction::backward);
    if (!matched.missing.empty()) malformed("it lacks ", quote_some(matched.missing));
    try {
      Weights{weights_}.apply(matched.moves);
    } catch (const Error& error) {
      // Only the shapes matter here, and not that quantised blocks cannot be transposed.
      if (error.code() == Errc::malformed) throw;
    }
  } catch (const Error& error) {
    if (error.code() == Errc::io || error.code() == Errc::cancelled) throw;
    throw Error(Errc::invalid_argument,
                concat("the file would claim the architecture ", quote(architecture()),
                       ", and llama.cpp could not load it: ", error.message()),
                "keep the tensors and the metadata in step; to write it as it is, pass --layout keep");
  }
}

void Converter::require_runnable(const Map& map, const Value& gguf_metadata) const {
  if (!map.settings) return;
  const Value settings = settings_in_metadata(*map.settings, gguf_metadata);
  Scope{map, settings, weights_, input_}.require(map.settings->running_requires, container_hint);
}

void Converter::apply(const NamedMap& named, Direction direction) {
  const Map& map = named.map;
  if (direction == Direction::backward) make_config_if_missing(map);
  if (!map.model_types.empty() && !models::is_among(model_type_of(config_), map.model_types)) {
    throw Error(Errc::unsupported, concat(named.label, " is for the model types ", quote_some(map.model_types)),
                config_.is(Value::Kind::null) ? config_hint : "");
  }
  if (direction == Direction::backward) require_config_of_source(map);
  direction == Direction::forward ? apply_forward(named) : apply_backward(named);
}

void Converter::apply_forward(const NamedMap& named) {
  const Map& map = named.map;
  if (map.stores_ties) *map.stores_ties ? store_all_ties() : drop_equal_ties();
  if (map.is_for_gguf()) weights_.require_finite();
  Value hyperparameters;
  std::map<std::string, std::vector<float>> computed;
  within([&] { return named.label; },
         [&] {
           const Scope scope{map, config_, weights_, input_};
           scope.require(map.requirements);
           if (map.is_for_gguf()) {
             hyperparameters = gguf_hyperparameters(*map.settings, scope);
             require_runnable(map, hyperparameters);
           } else if (map.settings) {
             write_settings(*map.settings, scope);
           }
           computed = compute_tensors(map, scope);
           if (!map.settings) return;
           for (const Requirement& warning : map.settings->writing_warnings) {
             if (const auto complaint = scope.complaint_of(warning)) catalog_.warn(*complaint);
           }
         });
  move_tensors(named, Direction::forward);
  for (auto& [name, values] : computed) weights_.add_values(name, std::move(values));
  if (map.settings && map.is_for_gguf())
    complete_gguf_model(*map.settings, std::move(hyperparameters), input_, config_, cast_, weights_, catalog_);
}

void Converter::apply_backward(const NamedMap& named) {
  const Map& map = named.map;
  within([&] { return named.label; },
         [&] {
           const Scope scope{map, config_, weights_, input_};
           scope.require(map.requirements);
           if (map.is_for_gguf()) {
             unpack_gguf_metadata(*map.settings, metadata(), input_, catalog_);
           } else if (map.settings) {
             companions_[map.settings->name] = std::nullopt;
           }
           take_computed_tensors(map, scope, weights_);
         });
  move_tensors(named, Direction::backward);
  if (map.stores_ties) drop_equal_ties();
}

void Converter::move_tensors(const NamedMap& named, Direction direction) {
  const Matched matched = match(named, direction);
  if (!matched.unmatched.empty()) unaccounted(matched.unmatched, named.label);
  if (!matched.missing.empty()) {
    throw Error(Errc::not_found,
                concat(named.label, " needs ", count_of(matched.missing.size(), "more tensor"), ": ",
                       quote_some(matched.missing)),
                "check that the checkpoint is whole, and that the config is this model's");
  }
  within([&] { return named.label; }, [&] { weights_.apply(matched.moves); });
}

const Value& Converter::metadata() { return metadata_ ? *metadata_ : metadata_.emplace(input_.metadata()); }

std::string Converter::architecture() {
  const Value* name = metadata().find(models::gguf_architecture_key);
  return name != nullptr ? name->text : "";
}

bool Converter::finish() {
  if (!weights_.is_changed() && companions_.empty()) return false;
  if (made_config_from_ && companions_.emplace(models::config_file, json_file_text(config_)).second)
    catalog_.note(concat("made config.json from ", place_of(*made_config_from_),
                         made_config_from_->reading_note.empty() ? "" : "; ", made_config_from_->reading_note));
  for (const auto& [name, text] : companions_)
    text ? catalog_.set_companion(name, *text) : catalog_.remove_companion(name);
  if (!weights_.dropped().empty())
    catalog_.note(concat("the new layout does without ", count_of(weights_.dropped().size(), "tensor"), ": ",
                         quote_some(weights_.dropped())));
  // The nesting and a trainer's values belong to the old names.
  catalog_.set_tree({});
  weights_.describe();
  return true;
}

std::string Converter::strip_root(std::string_view layout) {
  std::vector<std::string_view> names = weights_.names();
  std::erase_if(names, models::is_trainer_state);
  const auto known_class = is_hf(layout) ? models::Loading::of(config_) : std::nullopt;
  // Some layouts' own names start with "model.", so a root must make more of them right.
  const auto merit = [&](std::string_view root) {
    if (models::hub_of(layout) == models::diffusers_layout) return root == "state_dict." ? 1 : 0;
    if (!is_hf(layout)) return int(root.size());
    const auto is_listed = [&](std::string_view name) {
      return known_class && known_class->is_listed(name.substr(root.size()));
    };
    return int(std::count_if(names.begin(), names.end(), is_listed));
  };
  std::string_view best;
  for (const std::string_view root : models::weight_roots) {
    const auto is_under_root = [root](std::string_view name) { return name.starts_with(root); };
    if (root != best && std::all_of(names.begin(), names.end(), is_under_root) && merit(root) > merit(best))
      best = root;
  }
  if (best.empty()) return {};
  std::vector<Move> moves;
  moves.reserve(names.size());
  for (const std::string_view name : names)
    moves.push_back(renaming(std::string{name}, std::string{name.substr(best.size())}));
  weights_.apply(moves);
  return std::string{best};
}

std::optional<NamedMap> Converter::find_map(std::string_view layout, Direction direction) {
  std::optional<NamedMap> best;
  std::size_t fewest_unmatched = SIZE_MAX;
  const std::vector<models::MapFile> files = map_files_for(layout, direction);
  for (const models::MapFile& file : files) {
    NamedMap named{concat("the layout ", quote(file.layout)), parse_map(std::string{file.text})};
    if (!within([&] { return named.label; }, [&] { return fits(named.map, direction); })) continue;
    if (files.size() == 1) return named;
    const std::size_t unmatched = match(named, direction).unmatched.size();
    if (unmatched < fewest_unmatched) best = std::move(named);
    fewest_unmatched = std::min(fewest_unmatched, unmatched);
    if (unmatched == 0) break;
  }
  return best;
}

NamedMap Converter::map_for(std::string_view layout, Direction direction) {
  if (auto found = find_map(layout, direction)) {
    // A fold takes the map without applying it.
    if (direction == Direction::backward) require_config_of_source(found->map);
    return std::move(*found);
  }
  std::set<std::string> model_types;
  std::set<std::string> architectures;
  for (const models::MapFile& file : models::built_in_maps(layout)) {
    const Map map = parse_map(std::string{file.text});
    model_types.insert(map.model_types.begin(), map.model_types.end());
    if (map.settings && map.is_for_gguf()) architectures.insert(map.settings->architecture);
  }
  if (direction == Direction::backward && !architectures.empty()) {
    if (architectures.contains(architecture())) {
      throw Error(Errc::invalid_argument,
                  concat("the file's architecture ", quote(architecture()), " is not that of the config's model type ",
                         quote(model_type_of(config_))),
                  "check that the config is this model's");
    }
    throw Error(Errc::unsupported,
                concat("the layout ", quote(layout), " has no map for the architecture ", quote(architecture())),
                concat("it has maps for ", quote_some(architectures, architectures.size()),
                       "; write your own for --from-map, or leave the names alone with --layout keep"));
  }
  const std::string type = model_type_of(config_);
  if (model_types.empty())
    throw Error(Errc::unsupported, concat("the layout ", quote(layout), " has no map for this kind of model"),
                "write a map of your own for --map");
  if (type.empty())
    throw Error(Errc::not_found, concat("the layout ", quote(layout), " needs the model's config"), config_hint);
  throw Error(Errc::unsupported, concat("the layout ", quote(layout), " has no map for the model type ", quote(type)),
              concat("it has maps for ", quote_some(model_types, model_types.size()),
                     "; write your own for --map, or leave the names alone with --layout keep"));
}

Matched Converter::match(const NamedMap& named, Direction direction) const {
  const Scope scope{named.map, config_, weights_, input_};
  return within([&] { return named.label; },
                [&] { return match_rules(named.map, direction, scope, weights_, catalog_); });
}

void Converter::drop(const std::vector<std::string>& names) {
  std::vector<Move> moves;
  moves.reserve(names.size());
  for (const std::string& name : names) moves.push_back({{{{}, {name}}}, {}, {}, {}});
  if (!moves.empty()) weights_.apply(moves);
}

void Converter::drop_trainer_state() {
  std::vector<std::string> names;
  for (const std::string_view name : weights_.names()) {
    if (models::is_trainer_state(name)) names.emplace_back(name);
  }
  drop(names);
}

bool Converter::fits(const Map& map, Direction direction) {
  if (direction == Direction::backward && map.settings && map.is_for_gguf() &&
      map.settings->architecture != architecture())
    return false;
  if (map.condition && !is_true(map.condition->evaluate(Scope{map, config_, weights_, input_}))) return false;
  if (direction == Direction::backward) make_config_if_missing(map);
  return map.model_types.empty() || models::is_among(model_type_of(config_), map.model_types);
}

std::optional<Value> Converter::recorded_settings(const Map& map) {
  if (!map.settings) return std::nullopt;
  if (map.is_for_gguf()) return settings_in_metadata(*map.settings, metadata());
  const auto stored = config::Config::of(input_, map.settings->name, catalog_);
  return stored ? std::optional{stored->root()} : std::nullopt;
}

void Converter::require_config_of_source(const Map& map) {
  const std::optional<Value> recorded = recorded_settings(map);
  if (!map.settings || !recorded) return;
  require_agreement(*map.settings, {map, *recorded, weights_, input_}, {map, config_, weights_, input_},
                    made_config_from_.has_value());
}

void Converter::make_config_if_missing(const Map& map) {
  if (!model_type_of(config_).empty()) return;
  const std::optional<Value> recorded = recorded_settings(map);
  if (!map.settings || !recorded) return;
  const SettingsFile& file = *map.settings;
  const Value& settings = *recorded;
  const Value made = within([&] { return "in " + (map.is_for_gguf() ? place_of(file) : quote(file.name)); },
                            [&] {
                              return config_from_settings(file, settings, Scope{map, settings, weights_, input_});
                            });
  config::Config edited{json_file_text(made), catalog_};
  for (const config::Edit& edit : config::parse_edits(catalog_.option(config::edits_option).value_or("")))
    config::apply(edit, edited);
  config_ = edited.root();
  made_config_from_ = map.settings;
}

models::Loading Converter::loading() const {
  if (auto known = models::Loading::of(config_)) return std::move(*known);
  const std::string type = model_type_of(config_);
  if (type.empty()) throw Error(Errc::not_found, "transformers' layouts need the model's config", config_hint);
  throw Error(Errc::unsupported, concat("transformers' layouts are not known for the model type ", quote(type)),
              "write a map of your own for --map, or leave the names alone with --layout keep");
}

void Converter::change_between_hf_layouts(bool is_fused, bool is_to_be_fused) {
  const models::Loading rules = loading();
  std::vector<std::string> foreign;
  for (const std::string_view name : weights_.names()) {
    if (rules.is_foreign(is_fused ? name : rules.load(name).names.front())) foreign.emplace_back(name);
  }
  if (!foreign.empty()) unaccounted(foreign, "the config's class");
  if (is_fused != is_to_be_fused && !rules.is_exact()) {
    throw Error(
        Errc::unsupported,
        concat("transformers renames the tensors of ", quote(model_type_of(config_)), " with code of that model's own"),
        "load the model in transformers, and save it from there");
  }
  if (is_fused && !is_to_be_fused) weights_.apply(saving_moves(rules, weights_, catalog_));
  if (!is_to_be_fused) return drop_equal_ties();
  if (is_fused) return;
  store_all_ties();
  weights_.apply(loading_moves(rules, weights_, catalog_));
}

void Converter::store_all_ties() {
  // A copy, since the model refers to names that adding another would move.
  const std::vector<models::Tie> ties = models::Model{config_, weights_.names()}.ties();
  for (const models::Tie& tie : ties) {
    const auto stored =
        std::find_if(tie.begin(), tie.end(), [](const models::Slot& slot) { return slot.index.has_value(); });
    for (const models::Slot& slot : tie) {
      if (!slot.index) weights_.add_alias(slot.name, stored->name);
    }
  }
}

void Converter::drop_equal_ties() {
  std::vector<std::string> copies;
  const std::vector<models::Tie> ties = models::Model{config_, weights_.names()}.ties();
  for (const models::Tie& tie : ties) {
    const auto is_copy = [&](const models::Slot& slot) {
      return !slot.index || weights_.are_same(tie.front().name, slot.name);
    };
    if (!tie.front().index || !std::all_of(tie.begin() + 1, tie.end(), is_copy)) continue;
    for (auto slot = tie.begin() + 1; slot != tie.end(); ++slot) {
      if (slot->index) copies.push_back(slot->name);
    }
  }
  drop(copies);
}

}  // namespace ferry::layout
