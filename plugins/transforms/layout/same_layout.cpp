// The part of Converter for a model that keeps its layout: its settings must still describe its weights.
#include "converter.hpp"
#include "models/config_edits.hpp"
#include "models/layouts.hpp"

namespace ferry::layout {

/// A layout's own readers cannot do without its settings file, which a lone file of weights lacks.
void Converter::restore_settings(std::string_view layout) {
  if (models::hub_of(layout) != models::hf_layout) return;
  if (models::folder_format_of(layout) == models::consolidated_format && input_.companion(models::params_file))
    return revise_settings(layout);
  if (model_type_of(config_).empty()) return;
  if (const auto named = find_map(layout, Direction::forward)) rewrite_settings(*named);
}

void Converter::rewrite_settings(const NamedMap& named) {
  if (!named.map.settings) return;
  within([&] { return named.label; },
         [&] {
           write_settings(*named.map.settings, {named.map, config_, weights_, input_});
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
  const bool is_whole = !catalog_.flag_option(models::partial_option.name, false);
  if (is_whole) {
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
  if (is_whole) store_ties_as_written(as_hf, named);
  rewrite_settings(named);
}

/// New settings do not say that the head is the embedding, so it has to be stored as in any file that a map writes.
void Converter::store_ties_as_written(Converter& as_hf, const NamedMap& named) {
  as_hf.apply(named, Direction::forward);
  const std::vector<std::string_view> written = as_hf.weights_.names();
  for (const std::string_view name : written) {
    if (weights_.contains(std::string{name})) continue;
    const auto tied = std::find_if(written.begin(), written.end(), [&](std::string_view other) {
      return weights_.contains(std::string{other}) && as_hf.weights_.are_same(std::string{name}, std::string{other});
    });
    if (tied != written.end()) weights_.add_alias(std::string{name}, std::string{*tied});
  }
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

}  // namespace ferry::layout
