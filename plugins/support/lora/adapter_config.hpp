// An adapter's config: PEFT's LoraConfig, in adapter_config.json or a Diffusers header, or mlx-lm's training settings.
#pragma once

#include <re2/set.h>

#include <map>
#include <set>
#include <unordered_set>

#include "ferry/checkpoint_view.hpp"
#include "ferry/session.hpp"

namespace ferry::lora {

/// A number that regular expressions override for some modules.
class PatternedNumber {
 public:
  PatternedNumber(const Value& config, std::string_view key, std::string_view patterns_key);

  double usual() const { return usual_; }
  double at(std::string_view module) const;

 private:
  double usual_;
  std::vector<double> numbers_;
  std::unique_ptr<RE2::Set> patterns_;
};

/// What a config says of the model that its adapter was trained on. Either member may be empty.
struct TrainedModel {
  std::string class_name;
  std::string_view task;  ///< How transformers ends the name of a class for it, such as "ForCausalLM".

  bool predicts_tokens() const;
  bool classifies() const { return !task.empty() && !predicts_tokens(); }
};

class AdapterConfig {
 public:
  /// Refuses a config that asks for more than folding can do.
  explicit AdapterConfig(const Value& config);

  /// Whether this module, or one around it, was trained as a copy.
  bool saves_copy_of(std::string_view module) const;
  /// False if the config lists the modules that get a pair, and this is none of them.
  bool may_target(std::string_view module) const;
  /// The names of the module's own parameters that get a pair, by `target_parameters`.
  std::set<std::string_view> parameters_of(std::string_view module) const;

  PatternedNumber rank;
  PatternedNumber alpha;
  std::optional<double> scale;  ///< mlx-lm gives this in place of alpha.
  bool uses_rslora;
  bool uses_dora;
  bool is_fan_in_fan_out;
  bool ensures_tying;
  /// Before 0.19.1, PEFT may have taken stacked weights for [experts, in, out] whatever their model said.
  bool follows_experts_orientation;
  TrainedModel trained_model;

 private:
  std::unordered_set<std::string> copied_modules_;
  std::unordered_set<std::string> target_modules_;
  /// The ends of modules' paths, each with its parameters' names. The end is empty where only a name is given.
  std::multimap<std::string, std::string, std::less<>> target_parameters_;
};

/// An adapter's configs, by the prefix of the modules that each is for: "" or "unet.".
using AdapterConfigs = std::map<std::string, AdapterConfig, std::less<>>;

/// Each is empty if there are none.
AdapterConfigs configs_in_header(const Value& metadata, const Session& session);
AdapterConfigs config_in_folder(const CheckpointView& adapter, const Session& session);

/// The one alpha that some trainers put in the header.
std::optional<double> alpha_in_header(const Value& metadata);

}  // namespace ferry::lora
