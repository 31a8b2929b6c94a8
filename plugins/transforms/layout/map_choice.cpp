// The part of Converter that finds the built-in map for a model, and the config that a layout's own settings stand for.
#include "converter.hpp"
#include "ferry/spelling.hpp"
#include "from_gguf.hpp"
#include "models/config_edits.hpp"
#include "models/layouts.hpp"
#include "models/maps.hpp"
#include "settings_file.hpp"

namespace ferry::layout {
namespace {

/// "torchtitan" stands for its older generations too, when it is read.
std::vector<models::MapFile> map_files_for(std::string_view layout, Direction direction) {
  std::vector<models::MapFile> files = models::built_in_maps(layout);
  for (const models::MapFile& file : models::built_in_maps()) {
    if (direction == Direction::backward && file.layout.starts_with(concat(layout, '-'))) files.push_back(file);
  }
  return files;
}

}  // namespace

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
  const Value made = within([&] { return "in " + (map.is_for_gguf() ? "the metadata" : quote(file.name)); },
                            [&] {
                              return config_from_settings(file, settings, Scope{map, settings, weights_, input_});
                            });
  config::Config edited{json_file_text(made), catalog_};
  for (const config::Edit& edit : config::parse_edits(catalog_.option(config::edits_option).value_or("")))
    config::apply(edit, edited);
  config_ = edited.root();
  made_config_from_ = map.settings;
}

}  // namespace ferry::layout
