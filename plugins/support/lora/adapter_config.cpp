#include "lora/adapter_config.hpp"

#include <cmath>

#include "models/config.hpp"
#include "models/experts.hpp"
#include "models/files.hpp"
#include "models/names.hpp"

namespace ferry::lora {
namespace {

using Kind = Value::Kind;

constexpr std::string_view header_key = "lora_adapter_metadata";
constexpr double peft_default = 8;  // Of both r and lora_alpha.
constexpr std::int64_t pattern_memory = 32 << 20;
// A pipeline has a few. Each config may take the memory above.
constexpr std::size_t most_components = 16;

constexpr std::string_view mlx_key = "lora_parameters";

constexpr auto tasks = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"CAUSAL_LM", "ForCausalLM"},
    {"SEQ_2_SEQ_LM", "ForConditionalGeneration"},
    {"SEQ_CLS", "ForSequenceClassification"},
    {"TOKEN_CLS", "ForTokenClassification"},
    {"QUESTION_ANS", "ForQuestionAnswering"},
});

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
  if (const Value* type = config.find("fine_tune_type");
      type != nullptr && type->text != "lora" && type->text != "dora") {
    throw Error(Errc::unsupported,
                concat("its 'fine_tune_type' is ", quote(type->text), ", and only lora and dora can be folded"),
                "merge it with mlx_lm.fuse");
  }
  const Value* start = config.find("init_lora_weights");
  const std::string method = start == nullptr ? "" : lower_case(start->text);
  if (method.starts_with("pissa") ||
      models::is_among(method, std::array{"olora", "corda", "astra", "loftq", "lora_ga"})) {
    throw Error(Errc::unsupported,
                concat("its 'init_lora_weights' is ", quote(start->text), ", which changed the base before training"),
                "save it as a plain LoRA with PEFT's path_initial_model_for_weight_conversion; or, if this base is "
                "the changed one, set 'init_lora_weights' to true");
  }
}

/// Diffusers writes the keys of a pipeline's configs as "unet.r".
AdapterConfigs configs_of_components(const Value& header) {
  std::map<std::string, Value> components;
  for (std::size_t entry = 0; entry < header.entry_count(); ++entry) {
    const std::string& key = header.key_at(entry).text;
    const std::size_t split = key.rfind('.') + 1;
    Value& config = components.try_emplace(key.substr(0, split), Value::dict()).first->second;
    config.append(key.substr(split), header.value_at(entry));
  }
  if (components.size() > most_components) malformed("it describes ", components.size(), " components");
  AdapterConfigs configs;
  for (const auto& [prefix, config] : components) configs.emplace(prefix, config);
  return configs;
}

TrainedModel trained_model_in(const Value& config) {
  TrainedModel model;
  const Value* mapping = config.find("auto_mapping");
  if (const Value* name = mapping == nullptr ? nullptr : mapping->find("base_model_class"))
    model.class_name = name->text;
  const Value* type = config.find("task_type");
  for (const auto& [peft_name, ending] : tasks) {
    if (type != nullptr && type->text == peft_name) model.task = ending;
  }
  return model;
}

std::unordered_set<std::string> names_in(const Value& config, std::string_view key) {
  std::unordered_set<std::string> names;
  if (const Value* list = config.find(key)) {
    for (const Value& name : list->items) names.insert(name.text);
  }
  return names;
}

/// The numbers that PEFT's version starts with; none if the config is too old to have it.
std::vector<std::uint64_t> peft_version_in(const Value& config) {
  std::vector<std::uint64_t> numbers;
  const Value* version = config.find("peft_version");
  for (const std::string_view part : split(version == nullptr ? std::string_view{} : version->text, '.')) {
    const auto number = parse_number<std::uint64_t>(part);
    if (!number) break;
    numbers.push_back(*number);
  }
  return numbers;
}

// Only the last few parts of a path are tried, which keeps the time linear.
constexpr std::size_t deepest = 16;

/// Whether some run of a path's parts is one of `names`.
bool has_run_in(std::string_view path, const std::unordered_set<std::string>& names) {
  const std::vector<std::string_view> parts = split(path, '.');
  for (std::size_t first = parts.size() - std::min(parts.size(), deepest); first < parts.size(); ++first) {
    for (std::size_t last = first; last < parts.size(); ++last) {
      if (names.contains({parts[first].begin(), parts[last].end()})) return true;
    }
  }
  return false;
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

bool TrainedModel::predicts_tokens() const {
  constexpr std::array endings{"ForCausalLM", "ForConditionalGeneration", "ForMaskedLM", "LMHeadModel"};
  return std::any_of(endings.begin(), endings.end(),
                     [this](std::string_view ending) { return task == ending || class_name.ends_with(ending); });
}

AdapterConfig::AdapterConfig(const Value& config)
    : rank(is_set(config, mlx_key) ? PatternedNumber{*config.find(mlx_key), "rank", "rank_pattern"}
                                   : PatternedNumber{config, "r", "rank_pattern"}),
      alpha(config, "lora_alpha", "alpha_pattern"),
      uses_rslora(is_set(config, "use_rslora")),
      uses_dora(is_set(config, "use_dora")),
      is_fan_in_fan_out(is_set(config, "fan_in_fan_out")),
      ensures_tying(is_set(config, "ensure_weight_tying")),
      follows_experts_orientation(peft_version_in(config) >= std::vector<std::uint64_t>{0, 19, 1}),
      trained_model(trained_model_in(config)),
      copied_modules_(names_in(config, "modules_to_save")),
      target_modules_(names_in(config, "target_modules")) {
  require_foldable(config);
  for (const std::string& target : names_in(config, "target_parameters")) {
    const std::size_t dot = target.rfind('.');
    target_parameters_.emplace(dot == std::string::npos ? "" : target.substr(0, dot), models::leaf_of(target));
  }
  if (const Value* type = config.find("fine_tune_type")) uses_dora = type->text == "dora";
  if (const Value* given = is_set(config, mlx_key) ? config.find(mlx_key)->find("scale") : nullptr)
    scale = number_of(*given, "scale");
}

bool AdapterConfig::saves_copy_of(std::string_view module) const { return has_run_in(module, copied_modules_); }

bool AdapterConfig::may_target(std::string_view module) const {
  return target_modules_.empty() || has_run_in(module, target_modules_);
}

std::set<std::string_view> AdapterConfig::parameters_of(std::string_view module) const {
  std::set<std::string_view> names;
  if (target_parameters_.empty()) return names;
  const std::vector<std::string_view> parts = split(module, '.');
  for (std::size_t first = parts.size() - std::min(parts.size(), deepest); first <= parts.size(); ++first) {
    const std::string_view end =
        first == parts.size() ? "" : module.substr(std::size_t(parts[first].data() - module.data()));
    auto [entry, last] = target_parameters_.equal_range(end);
    // A module with more than these is refused, so the rest need not be read.
    for (std::size_t count = 0; entry != last && count < deepest; ++entry, ++count) {
      // A bare name is for the modules that have such a parameter.
      const bool is_of_experts = models::leaf_of(module) == models::experts_module;
      if (!end.empty() || is_of_experts != (entry->second == "weight")) names.insert(entry->second);
    }
  }
  return names;
}

AdapterConfigs configs_in_header(const Value& metadata, const Session& session) {
  const Value* header = metadata.find(header_key);
  if (header == nullptr) return {};
  return within([] { return "in the metadata " + quote(header_key); },
                [&] {
                  return configs_of_components(config::Config{header->text, session}.root());
                });
}

AdapterConfigs config_in_folder(const CheckpointView& adapter, const Session& session) {
  AdapterConfigs configs;
  if (const auto file = config::Config::of(adapter, models::adapter_config_file, session))
    within([] { return "in " + quote(models::adapter_config_file); }, [&] { configs.emplace("", file->root()); });
  return configs;
}

// Kohya's "ss_network_alpha" is not among them. It records the training, and stays in files whose pairs were scaled.
std::optional<double> alpha_in_header(const Value& metadata) {
  for (const std::string_view key : {"lora_alpha", "network_alpha", "alpha"}) {
    const Value* value = metadata.find(key);
    if (value == nullptr || value->text == "None") continue;
    const auto parsed = value->is(Kind::string) ? parse_number<double>(value->text) : std::nullopt;
    return within([] { return std::string{"in the metadata"}; },
                  [&] { return number_of(parsed ? Value::real(*parsed) : *value, key); });
  }
  return std::nullopt;
}

}  // namespace ferry::lora
