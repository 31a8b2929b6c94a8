#include "settings_file.hpp"

#include <cmath>

#include "common/json_writer.hpp"
#include "ferry/tree.hpp"
#include "from_gguf.hpp"
#include "models/config_edits.hpp"
#include "models/files.hpp"
#include "models/python_json.hpp"
#include "pooling.hpp"

namespace ferry::layout {
namespace {

Value object_of(const Assignments& assignments, const Scope& scope) {
  Value object = Value::dict();
  for (auto& [key, value] : scope.values_of(assignments)) {
    const std::size_t dot = key.find('.');
    if (dot == std::string::npos) {
      object.append(key, std::move(value));
      continue;
    }
    const std::string outer = key.substr(0, dot);
    std::size_t at = 0;
    while (at < object.entry_count() && object.key_at(at).text != outer) ++at;
    if (at == object.entry_count()) object.append(outer, Value::dict());
    object.value_at(at).append(key.substr(dot + 1), std::move(value));
  }
  return object;
}

bool is_known_setting(const SettingsFile& file, std::string_view key) {
  if (models::is_among(key, file.known_keys)) return true;
  const auto assigns = [key](const auto& assignment) { return unmarked(assignment.first) == key; };
  return !file.architecture.empty() && (key == pooling_key || !is_gguf_hyperparameter(key) ||
                                        std::any_of(file.from_config.begin(), file.from_config.end(), assigns));
}

/// GGUF keeps its numbers in F32. A setting that is off may be null, false or 0.
bool are_same_setting(const Value& one, const Value& other) {
  const auto number = [](const Value& value) {
    return value.is(Value::Kind::real)      ? value.as_real()
           : value.is(Value::Kind::integer) ? double(value.as_integer())
                                            : std::nan("");
  };
  constexpr double tolerance = 2e-7;
  return one == other || (!is_true(one) && !is_true(other)) ||
         std::abs(number(one) - number(other)) <= tolerance * std::abs(number(other));
}

}  // namespace

Value config_from_settings(const SettingsFile& file, const Value& settings, const Scope& scope) {
  constexpr const char* hint = "give the model's config with --companions DIR";
  std::vector<std::string_view> unknown;
  for (std::size_t at = 0; at < settings.entry_count(); ++at) {
    const std::string& key = settings.key_at(at).text;
    if (is_true(settings.value_at(at)) && !is_known_setting(file, key)) unknown.push_back(key);
  }
  if (!unknown.empty()) {
    throw Error(Errc::unsupported,
                "it has settings that may change what the model computes, and are not handled: " + quote_some(unknown),
                hint);
  }
  scope.require(file.reading_requires, file.architecture.empty() ? "" : hint);
  return object_of(file.to_config, scope);
}

Value settings_from_config(const SettingsFile& file, const Scope& scope) {
  scope.require(file.writing_requires);
  return object_of(file.from_config, scope);
}

void require_no_own_keys(const SettingsFile& file, const Value& settings, const Session& session) {
  for (const config::Edit& edit : config::parse_edits(session.option(config::edits_option).value_or(""))) {
    const std::string_view key = std::string_view{edit.key}.substr(0, edit.key.find('.'));
    const auto assigns = [key](const auto& assignment) { return unmarked(assignment.first) == key; };
    if (!models::is_among(key, file.known_keys) || std::any_of(file.to_config.begin(), file.to_config.end(), assigns))
      continue;
    const Value* written = settings.find(key);
    if (are_same_setting(written != nullptr ? *written : Value{}, edit.value.value_or(Value{}))) continue;
    throw Error(Errc::invalid_argument, concat("--config cannot set ", quote(edit.key), " in ", file.name),
                "that file is made from a config of transformers, so use the keys of that, such as rms_norm_eps and "
                "num_hidden_layers");
  }
}

void require_agreement(const SettingsFile& file, const Scope& recorded, const Scope& scope, bool is_made) {
  for (const std::string& marked_key : file.checked_keys) {
    const std::string_view key = unmarked(marked_key);
    const auto assigned = std::find_if(file.from_config.begin(), file.from_config.end(),
                                       [key](const auto& assignment) { return unmarked(assignment.first) == key; });
    if (assigned == file.from_config.end() || (is_made && key.find("head") == std::string_view::npos)) continue;
    const Value* found = recorded.in_config(key);
    const Value stored = found != nullptr ? *found : Value{};
    if (stored.is(Value::Kind::null) && key == marked_key) continue;
    const Expression& expression = assigned->second;
    const Value stated = assigned->first == key ? expression.evaluate_known(scope) : expression.evaluate(scope);
    if (are_same_setting(stored, stated)) continue;
    throw Error(Errc::malformed,
                concat(file.name.empty() ? "the file" : file.name, " has ", printable(key), ' ',
                       printable(config::python_json(stored)), ", but the config gives ",
                       printable(config::python_json(stated))),
                "name this very model's folder with --companions, or correct the config with --config; without "
                "--companions, a config is made from the source");
  }
}

std::string json_file_text(const Value& object) {
  JsonWriter json{2};
  json.begin_object();
  for (std::size_t at = 0; at < object.entry_count(); ++at)
    json.key(object.key_at(at).text).raw(config::python_json(object.value_at(at)));
  return json.end().take() + '\n';
}

}  // namespace ferry::layout
