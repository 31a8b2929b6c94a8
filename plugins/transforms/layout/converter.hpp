// A checkpoint on its way from one layout to another.
#pragma once

#include "map_moves.hpp"
#include "models/config.hpp"
#include "models/files.hpp"
#include "models/fit.hpp"
#include "models/loading.hpp"

namespace ferry::layout {

inline constexpr const char* config_hint =
    "name the model's folder as the source, or a folder with its config.json with --companions";

/// Empty if the config states none.
std::string model_type_of(const Value& config);

/// The root of config.json with the user's edits, or a null value.
Value read_config(const CheckpointView& checkpoint, const Session& session);

/// Fails, with the choices, for a name that is no layout.
void require_layout(std::string_view name);

/// A map, with what it is called in messages.
struct NamedMap {
  std::string label;
  Map map;
};

class Converter {
 public:
  /// `cast` is the dtype that the result will be cast to, if one is asked for.
  Converter(const CheckpointView& input, Catalog& catalog, std::string_view cast = {});

  void convert(std::string_view from, std::string_view to);
  void apply(const NamedMap& map, Direction direction);
  /// Describes the result, and returns false if nothing has changed.
  bool finish();

  // The steps of those, which a fold takes one by one.

  /// Takes off the key under which a trainer keeps the weights, and returns it.
  std::string strip_root(std::string_view layout);
  /// The built-in map of that layout for this model. Reading makes a config from the layout's own settings, if need be.
  NamedMap map_for(std::string_view layout, Direction direction);
  /// The same, or none where that fails for want of a map.
  std::optional<NamedMap> find_map(std::string_view layout, Direction direction);
  Matched match(const NamedMap& map, Direction direction) const;

  /// Leaves config.json among the companions, even if the new layout has a settings file in its place.
  void keep_config() { companions_.erase(std::string{models::config_file}); }

  Weights& weights() { return weights_; }
  const Value& config() const { return config_; }

 private:
  models::Fit fit_to_class() const;
  /// Fails for a GGUF model whose tensors are not those that its metadata describes. It changes nothing.
  void require_loadable_gguf();
  void restore_settings(std::string_view layout);
  void revise_settings(std::string_view layout);
  void store_ties_as_written(Converter& as_hf, const NamedMap& map);
  void rewrite_settings(const NamedMap& map);
  void write_settings(const SettingsFile& file, const Scope& scope);
  void drop(const std::vector<std::string>& names);
  void drop_trainer_state();
  void apply_forward(const NamedMap& map);
  void apply_backward(const NamedMap& map);
  void move_tensors(const NamedMap& map, Direction direction);
  /// The input's. It may hold a whole vocabulary, so it is copied only when needed.
  const Value& metadata();
  std::string architecture();
  bool fits(const Map& map, Direction direction);
  /// What the source has in place of a config: its settings file, or GGUF's metadata.
  std::optional<Value> recorded_settings(const Map& map);
  void make_config_if_missing(const Map& map);
  void require_config_of_source(const Map& map);
  void require_runnable(const Map& map, const Value& gguf_metadata) const;
  models::Loading loading() const;
  void change_between_hf_layouts(bool is_fused, bool is_to_be_fused);
  void store_all_ties();
  void drop_equal_ties();

  CheckpointView input_;
  Catalog& catalog_;
  std::string_view cast_;
  Value config_;
  std::optional<Value> metadata_;
  Weights weights_;
  std::optional<SettingsFile> made_config_from_;
  std::map<std::string, std::optional<std::string>, std::less<>> companions_;  ///< No text removes one.
};

}  // namespace ferry::layout
