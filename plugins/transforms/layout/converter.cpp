#include "converter.hpp"

#include "computed_tensors.hpp"
#include "from_gguf.hpp"
#include "models/config_edits.hpp"
#include "models/files.hpp"
#include "models/ggml.hpp"
#include "models/layouts.hpp"
#include "models/model.hpp"
#include "models/quantised.hpp"
#include "settings_file.hpp"
#include "table_moves.hpp"
#include "to_gguf.hpp"

namespace ferry::layout {
namespace {

bool is_hf(std::string_view layout) { return layout == models::hf_layout || layout == models::fused_layout; }

[[noreturn]] void unaccounted(const std::vector<std::string>& names, std::string_view by) {
  throw Error(Errc::unsupported,
              concat(by, " has no place for ", count_of(names.size(), "tensor"), ": ", quote_some(names)),
              "check that the config is this model's; if its weights are under one key, name it with --root; only what "
              "the model computes nothing with, such as a trainer's state, can be left out with --exclude");
}

}  // namespace

std::string model_type_of(const Value& config) {
  const Value* type = config.find("model_type");
  return type != nullptr ? type->text : "";
}

Value read_config(const CheckpointView& checkpoint, const Session& session) {
  auto file = config::Config::of(checkpoint, models::config_file, session);
  const std::vector<config::Edit> edits = config::parse_edits(session.option(config::edits_option).value_or(""));
  if (!file && edits.empty()) return {};
  if (!file) file.emplace(std::string_view{"{}"}, session);
  for (const config::Edit& edit : edits) config::apply(edit, *file);
  return file->root();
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

void Converter::write_settings(const SettingsFile& file, const Scope& scope) {
  const Value settings = settings_from_config(file, scope);
  require_no_own_keys(file, settings, catalog_);
  companions_[file.name] = json_file_text(settings);
  companions_[std::string{models::config_file}] = std::nullopt;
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
    catalog_.note(concat("made config.json from ",
                         made_config_from_->name.empty() ? "the metadata" : made_config_from_->name,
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
