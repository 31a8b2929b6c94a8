#include "lora/peft_config.hpp"

#include <cmath>

#include "config/config.hpp"

namespace ferry::lora {
namespace {

using Kind = Value::Kind;

constexpr std::string_view file_name = "adapter_config.json";
constexpr std::string_view header_key = "lora_adapter_metadata";
constexpr double peft_default = 8;  // Of both r and lora_alpha.
constexpr std::int64_t pattern_memory = 32 << 20;
// A pipeline has a few. Each config may take the memory above.
constexpr std::size_t most_components = 16;

/// As Python judges it.
bool is_set(const Value& config, std::string_view key) {
  const Value* value = config.find(key);
  return value != nullptr && (value->bits != 0 || !value->text.empty() || !value->items.empty());
}

double number_of(const Value& value, std::string_view key) {
  if (value.is(Kind::integer)) return double(value.as_integer());
  if (!value.is(Kind::real) || !std::isfinite(value.as_real())) malformed(quote(key), " is not a finite number");
  return value.as_real();
}

void require_foldable(const Value& config) {
  if (const Value* type = config.find("peft_type"); type != nullptr && type->text != "LORA") {
    throw Error(Errc::unsupported, concat("its 'peft_type' is ", quote(type->text), ", and only LORA can be folded"),
                "merge it with PEFT");
  }
  for (const char* key :
       {"alora_invocation_tokens", "arrow_config", "kasa_config", "layer_replication", "use_bdlora", "use_qalora"}) {
    if (!is_set(config, key)) continue;
    throw Error(Errc::unsupported, concat("it sets ", quote(key), ", a variant of LoRA that cannot be folded"),
                "use it with PEFT");
  }
  const Value* start = config.find("init_lora_weights");
  const std::string method = start == nullptr ? "" : lower_case(start->text);
  if (method.starts_with("pissa") || is_one_of(method, "olora corda astra loftq lora_ga")) {
    throw Error(Errc::unsupported,
                concat("its 'init_lora_weights' is ", quote(start->text), ", which changed the base before training"),
                "save it as a plain LoRA with PEFT's path_initial_model_for_weight_conversion; or, if this base is "
                "the changed one, set 'init_lora_weights' to true");
  }
}

/// Diffusers writes the keys of a pipeline's configs as "unet.r".
PeftConfigs configs_in_header(const Value& header) {
  std::map<std::string, Value> components;
  for (std::size_t entry = 0; entry < header.entry_count(); ++entry) {
    const std::string& key = header.key_at(entry).text;
    const std::size_t split = key.rfind('.') + 1;
    Value& config = components.try_emplace(key.substr(0, split), Value::dict()).first->second;
    config.append(key.substr(split), header.value_at(entry));
  }
  if (components.size() > most_components) malformed("it describes ", components.size(), " components");
  PeftConfigs configs;
  for (const auto& [prefix, config] : components) configs.emplace(prefix, config);
  return configs;
}

}  // namespace

PatternedNumber::PatternedNumber(const Value& config, std::string_view key, std::string_view patterns_key)
    : usual_(config.find(key) == nullptr ? peft_default : number_of(*config.find(key), key)) {
  if (!is_set(config, patterns_key)) return;
  const Value& patterns = *config.find(patterns_key);
  if (!patterns.is(Kind::dict)) malformed(quote(patterns_key), " is not an object");
  RE2::Options options;
  options.set_log_errors(false);
  options.set_max_mem(pattern_memory);
  patterns_ = std::make_unique<RE2::Set>(options, RE2::UNANCHORED);
  for (std::size_t entry = 0; entry < patterns.entry_count(); ++entry) {
    const std::string& pattern = patterns.key_at(entry).text;
    numbers_.push_back(number_of(patterns.value_at(entry), pattern));
    if (std::string cause; patterns_->Add(concat("(?:^|\\.)(?:", pattern, ")$"), &cause) < 0) {
      throw Error(Errc::unsupported,
                  concat("cannot use ", quote(pattern), " in ", quote(patterns_key), ": ", printable(cause)),
                  "rewrite it in RE2's syntax, which has no look-around or back references");
    }
  }
  if (!patterns_->Compile()) throw Error(Errc::limit, concat(quote(patterns_key), " is too large"));
}

double PatternedNumber::at(std::string_view module) const {
  if (!patterns_) return usual_;
  std::vector<int> matches;
  RE2::Set::ErrorInfo failure{};
  if (patterns_->Match({module.data(), module.size()}, &matches, &failure))
    return numbers_[std::size_t(*std::min_element(matches.begin(), matches.end()))];
  if (failure.kind != RE2::Set::kNoError) throw Error(Errc::limit, "the config's patterns are too large to match");
  return usual_;
}

PeftConfig::PeftConfig(const Value& config)
    : rank(config, "r", "rank_pattern"),
      alpha(config, "lora_alpha", "alpha_pattern"),
      uses_rslora(is_set(config, "use_rslora")),
      uses_dora(is_set(config, "use_dora")),
      is_fan_in_fan_out(is_set(config, "fan_in_fan_out")),
      ensures_tying(is_set(config, "ensure_weight_tying")) {
  require_foldable(config);
  if (const Value* copied = config.find("modules_to_save")) {
    for (const Value& module : copied->items) copied_modules_.insert(module.text);
  }
}

bool PeftConfig::saves_copy_of(std::string_view module) const {
  // Only the last few parts of a path are tried, which keeps the time linear.
  constexpr std::size_t deepest = 16;
  const std::vector<std::string_view> parts = split(module, '.');
  for (std::size_t first = parts.size() - std::min(parts.size(), deepest); first < parts.size(); ++first) {
    for (std::size_t last = first; last < parts.size(); ++last) {
      if (copied_modules_.contains({parts[first].begin(), parts[last].end()})) return true;
    }
  }
  return false;
}

PeftConfigs read_peft_configs(const CheckpointView& adapter, const Session& session) {
  const Value metadata = adapter.metadata();
  if (const Value* header = metadata.find(header_key)) {
    return within([] { return "in the metadata " + quote(header_key); },
                  [&] {
                    return configs_in_header(config::Config{header->text, session}.root());
                  });
  }
  PeftConfigs configs;
  if (const auto file = config::Config::of(adapter, file_name, session))
    within([] { return "in " + quote(file_name); }, [&] { configs.emplace("", file->root()); });
  return configs;
}

}  // namespace ferry::lora
