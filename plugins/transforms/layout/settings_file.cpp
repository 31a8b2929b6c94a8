#include "settings_file.hpp"

#include "common/json_writer.hpp"
#include "models/files.hpp"
#include "models/python_json.hpp"

namespace ferry::layout {
namespace {

/// A key that ends in "?" is left out if its value is unknown, or is null if it ends in "??". Any other must be known.
Value object_of(const Assignments& assignments, const Scope& scope) {
  Value object = Value::dict();
  for (const auto& [marked_key, expression] : assignments) {
    const std::string_view key = std::string_view{marked_key}.substr(0, marked_key.find('?'));
    Value value = key == marked_key ? expression.evaluate_known(scope) : expression.evaluate(scope);
    if (value.is(Value::Kind::null) && !marked_key.ends_with("??")) continue;
    const std::size_t dot = key.find('.');
    if (dot == std::string_view::npos) {
      object.append(key, std::move(value));
      continue;
    }
    // The keys of one nested object follow one another.
    if (object.items.empty() || object.key_at(object.entry_count() - 1).text != key.substr(0, dot))
      object.append(key.substr(0, dot), Value::dict());
    object.items.back().append(key.substr(dot + 1), std::move(value));
  }
  return object;
}

}  // namespace

Value config_from_settings(const SettingsFile& file, const Value& settings, const Scope& scope) {
  std::vector<std::string_view> unknown;
  for (std::size_t at = 0; at < settings.entry_count(); ++at) {
    const std::string& key = settings.key_at(at).text;
    if (is_true(settings.value_at(at)) && !models::is_among(key, file.known_keys)) unknown.push_back(key);
  }
  if (!unknown.empty()) {
    throw Error(Errc::unsupported,
                "it has settings that may change what the model computes, and are not handled: " + quote_some(unknown),
                "give the model's config with --companions DIR");
  }
  scope.require(file.reading_requires);
  return object_of(file.to_config, scope);
}

Value settings_from_config(const SettingsFile& file, const Scope& scope) {
  scope.require(file.writing_requires);
  return object_of(file.from_config, scope);
}

std::string json_file_text(const Value& object) {
  JsonWriter json{2};
  json.begin_object();
  for (std::size_t at = 0; at < object.entry_count(); ++at)
    json.key(object.key_at(at).text).raw(config::python_json(object.value_at(at)));
  return json.end().take() + '\n';
}

}  // namespace ferry::layout
