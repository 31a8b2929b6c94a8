// PEFT's LoraConfig, as adapter_config.json or a Diffusers header holds it.
#pragma once

#include <re2/set.h>

#include <map>
#include <unordered_set>

#include "ferry/checkpoint_view.hpp"
#include "ferry/session.hpp"

namespace ferry::lora {

/// A number that regular expressions override for some modules.
class PatternedNumber {
 public:
  PatternedNumber(const Value& config, std::string_view key, std::string_view patterns_key);

  double at(std::string_view module) const;

 private:
  double usual_;
  std::vector<double> numbers_;
  std::unique_ptr<RE2::Set> patterns_;
};

class PeftConfig {
 public:
  /// Refuses a config that asks for more than folding can do.
  explicit PeftConfig(const Value& config);

  /// Whether this module, or one around it, was trained as a copy.
  bool saves_copy_of(std::string_view module) const;

  PatternedNumber rank;
  PatternedNumber alpha;
  bool uses_rslora;
  bool uses_dora;
  bool is_fan_in_fan_out;
  bool ensures_tying;

 private:
  std::unordered_set<std::string> copied_modules_;
};

/// An adapter's configs, by the prefix of the modules that each is for: "" or "unet.".
using PeftConfigs = std::map<std::string, PeftConfig, std::less<>>;

PeftConfigs read_peft_configs(const CheckpointView& adapter, const Session& session);

}  // namespace ferry::lora
