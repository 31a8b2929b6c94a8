#include "models/config_edits.hpp"

#include "models/layers.hpp"
#include "models/python_json.hpp"

namespace ferry::config {
namespace {

// Each level is a nested object that the text must be parsed with again.
constexpr std::size_t deepest_key = 32;

Value value_of(std::string_view text) {
  const bool is_structured = text.find_first_of("[{\"") == 0;
  // Python's spellings would otherwise become strings, and any string counts as true.
  if (text == "True" || text == "False") return Value::boolean(text == "True");
  if (text == "None") return {};
  try {
    return parse_python_json(text, text.size());
  } catch (const Error& error) {
    if (!is_structured) return Value::string(text);
    throw Error(Errc::invalid_argument, concat("--config cannot take ", quote(text), ": ", error.message()),
                "write a list or an object as JSON, with double quotes");
  }
}

void shorten_layer_lists(Path path, std::uint64_t old_count, std::uint64_t count, Config& config) {
  path.pop_back();
  const Value holder = *config.find(path);
  for (std::size_t at = 0; at < holder.entry_count(); ++at) {
    const std::string& key = holder.key_at(at).text;
    Value list = holder.value_at(at);
    if (!list.is(Value::Kind::list) || list.items.size() != old_count || !models::has_item_for_each_layer(key))
      continue;
    list.items.resize(count);
    path.push_back(key);
    config.set(path, list);
    path.pop_back();
  }
}

Path beside(Path path, std::initializer_list<const char*> keys) {
  path.pop_back();
  path.insert(path.end(), keys.begin(), keys.end());
  return path;
}

/// transformers takes a rope setting from "rope_scaling" or "rope_parameters" before one that stands by itself, so an
/// edit of the latter must reach those too.
void follow_rope_setting(const Path& path, const Value& value, Config& config) {
  const std::string& key = path.back();
  for (const char* holder : {"rope_parameters", "rope_scaling"}) {
    const Path outer = beside(path, {holder});
    for (const Path& inner : config.paths_to(key)) {
      if (inner.size() <= outer.size() || !std::equal(outer.begin(), outer.end(), inner.begin())) continue;
      if (inner.size() > outer.size() + 1) {
        std::string dotted;
        for (const std::string& word : inner) dotted += concat(dotted.empty() ? "" : ".", word);
        throw Error(Errc::invalid_argument, concat("the config has a ", key, " for each kind of layer"),
                    concat("name the one that is meant, as in --config ", printable(dotted), '=', python_json(value)));
      }
      config.set(inner, value);
    }
  }
}

/// transformers reads "rope_scaling" in place of all of "rope_parameters", and the base would fall back to its default.
void keep_rope_base(const Path& path_of_scaling, Config& config) {
  if (const Value* base = config.find(beside(path_of_scaling, {"rope_parameters", "rope_theta"})))
    config.set(beside(path_of_scaling, {"rope_theta"}), Value{*base});
}

}  // namespace

std::vector<Edit> parse_edits(std::string_view lines) {
  std::vector<Edit> edits;
  for (const std::string_view line : split(lines, '\n')) {
    const std::size_t sign = line.find('=');
    if (sign == std::string_view::npos)
      throw Error(Errc::invalid_argument, "--config needs KEY=VALUE, not " + quote(line));
    const std::string_view text = line.substr(sign + 1);
    edits.push_back({std::string{line.substr(0, sign)}, text.empty() ? std::nullopt : std::optional{value_of(text)}});
  }
  return edits;
}

void apply(const Edit& edit, Config& config) {
  const std::vector<std::string_view> words = split(edit.key, '.');
  const Path path{words.begin(), words.end()};
  if (path.empty() || path.size() > deepest_key)
    throw Error(Errc::invalid_argument, concat(quote(edit.key), " is no key of a config"));
  if (!edit.value) return config.remove(path);
  const Value* old = config.find(path);
  const auto is_number = [](const Value& value) {
    return value.is(Value::Kind::integer) || value.is(Value::Kind::real);
  };
  if (old != nullptr && (is_number(*old) || old->is(Value::Kind::boolean)) && edit.value->is(Value::Kind::string)) {
    throw Error(
        Errc::invalid_argument,
        concat(quote(edit.key), " is ", python_json(*old), ", and cannot be the text ", quote(edit.value->text)),
        is_number(*old) ? "give a number" : "give true or false");
  }
  if (path.back() == "num_hidden_layers" && old != nullptr && edit.value->is(Value::Kind::integer) &&
      edit.value->bits < old->bits)
    shorten_layer_lists(path, old->bits, edit.value->bits, config);
  if (path.back() == "rope_theta" || path.back() == "partial_rotary_factor")
    follow_rope_setting(path, *edit.value, config);
  if (const auto scaling = std::find(path.begin(), path.end(), "rope_scaling");
      scaling != path.end() && !edit.value->is(Value::Kind::null))
    keep_rope_base({path.begin(), scaling + 1}, config);
  config.set(path, *edit.value);
}

}  // namespace ferry::config
