#include "models/config.hpp"

#include <set>

#include "models/python_json.hpp"

namespace ferry::config {
namespace {

constexpr std::string_view blanks = " \t\r\n";
// Each edit parses the text again.
constexpr std::size_t most_places = 256;

/// Offsets in the text of `"key": value`.
struct Member {
  std::size_t begin;
  std::size_t value;
  std::size_t end;
};

// The next three walk text that has been parsed already.

std::size_t skip(std::string_view text, std::size_t at, char separator) {
  return text.find_first_not_of(concat(blanks, separator), at);
}

std::size_t end_of_value(std::string_view text, std::size_t at) {
  if (text[at] != '"' && text[at] != '{' && text[at] != '[') return text.find_first_of(concat(blanks, ",}"), at);
  std::size_t depth = 0;
  bool is_in_string = false;
  do {
    const char letter = text[at++];
    if (letter == '\\') ++at;
    if (letter == '"') is_in_string = !is_in_string;
    if (!is_in_string && (letter == '{' || letter == '[')) ++depth;
    if (!is_in_string && (letter == '}' || letter == ']')) --depth;
  } while (is_in_string || depth > 0);
  return at;
}

/// `brace` is where the object opens.
std::vector<Member> members_of(std::string_view text, std::size_t brace) {
  std::vector<Member> members;
  for (std::size_t at = skip(text, brace + 1, ','); text[at] != '}'; at = skip(text, members.back().end, ',')) {
    const std::size_t value = skip(text, end_of_value(text, at), ':');
    members.push_back({at, value, end_of_value(text, value)});
  }
  return members;
}

std::optional<std::size_t> entry_of(const Value& object, std::string_view key) {
  for (std::size_t entry = object.entry_count(); entry-- > 0;) {
    if (object.key_at(entry).text == key) return entry;
  }
  return std::nullopt;
}

/// The innermost object that a path leads to.
struct Place {
  std::size_t depth;  ///< Of the key that belongs in it.
  std::size_t brace;
  std::vector<Member> members;
  std::optional<std::size_t> entry;  ///< Of that key.
};

Place place_of(std::string_view text, const Value& root, const Path& path) {
  const Value* object = &root;
  std::size_t brace = text.find('{');
  for (std::size_t depth = 0;; ++depth) {
    Place place{depth, brace, members_of(text, brace), entry_of(*object, path.at(depth))};
    if (depth + 1 == path.size() || !place.entry || !object->value_at(*place.entry).is(Value::Kind::dict)) return place;
    object = &object->value_at(*place.entry);
    brace = place.members[*place.entry].value;
  }
}

void collect_paths(const Value& object, std::string_view key, Path& path, std::vector<Path>& found) {
  std::set<std::string_view> seen;
  for (std::size_t entry = object.entry_count(); entry-- > 0;) {
    if (!seen.insert(object.key_at(entry).text).second) continue;
    path.push_back(object.key_at(entry).text);
    if (object.value_at(entry).is(Value::Kind::dict)) collect_paths(object.value_at(entry), key, path, found);
    if (path.back() == key) found.push_back(path);
    if (found.size() > most_places)
      throw Error(Errc::limit, concat("the config has the key ", quote(key), " in more than ", most_places, " places"));
    path.pop_back();
  }
}

std::string read_bytes(const Source& source, const Session& session) {
  session.check_limit(Limit::header_bytes, source.size(), "the JSON's size");
  return source.read_all();
}

}  // namespace

Value read_json(const Source& source, const Session& session) {
  return parse_python_json(decode_text(read_bytes(source, session)), session);
}

std::string with_member(std::string text, std::string_view key, const Value& value) {
  const std::size_t brace = text.find('{');
  std::string quoted;
  append_json_string(quoted, key);
  const std::vector<Member> members = members_of(text, brace);
  for (auto member = members.rbegin(); member != members.rend(); ++member) {
    if (text.compare(member->begin, quoted.size(), quoted) == 0)
      return text.replace(member->value, member->end - member->value, python_json(value));
  }
  return text.insert(brace + 1, concat(quoted, ": ", python_json(value), members.empty() ? "" : ","));
}

std::optional<Config> Config::of(const CheckpointView& checkpoint, std::string_view name, const Session& session) {
  const auto file = checkpoint.companion(name);
  if (!file) return std::nullopt;
  return within([&] { return "in " + quote(name); }, [&] { return Config{*file, session}; });
}

Config::Config(const Source& source, const Session& session) : Config(read_bytes(source, session), session) {}

Config::Config(std::string_view bytes, std::uint64_t most_values)
    : most_values_(most_values),
      encoding_(encoding_of(bytes)),
      text_(decode_text(std::string{bytes})),
      root_(parse_python_json(text_, most_values)) {
  if (!root_.is(Value::Kind::dict)) malformed("the config is not a JSON object");
}

const Value* Config::find(const Path& path) const {
  const Value* value = &root_;
  for (const std::string& key : path) value = value == nullptr ? nullptr : value->find(key);
  return value;
}

std::vector<Path> Config::paths_to(std::string_view key) const {
  Path path;
  std::vector<Path> found;
  collect_paths(root_, key, path, found);
  return {found.rbegin(), found.rend()};
}

void Config::set(const Path& path, const Value& value) {
  if (const Value* old = find(path); old != nullptr && *old == value) return;
  const Place place = place_of(text_, root_, path);
  std::string json;
  const auto append_key = [&json](std::string_view key) {
    append_json_string(json, key);
    json += ": ";
  };
  if (!place.entry) append_key(path[place.depth]);
  for (std::size_t depth = place.depth + 1; depth < path.size(); ++depth) {
    json += '{';
    append_key(path[depth]);
  }
  append_python_json(json, value);
  json.append(path.size() - place.depth - 1, '}');

  if (place.entry) return splice(place.members[*place.entry].value, place.members[*place.entry].end, json);
  if (place.members.empty()) return splice(place.brace + 1, place.brace + 1, json);
  const Member& last = place.members.back();
  const std::size_t indent = text_.find_last_not_of(blanks, last.begin - 1) + 1;
  splice(last.end, last.end, concat(',', text_.substr(indent, last.begin - indent), json));
}

void Config::remove(const Path& path) {
  for (std::size_t count = 0; find(path) != nullptr; ++count) {
    if (count == most_places)
      throw Error(Errc::limit, concat("the config repeats the key ", quote(path.back()), " too often"));
    const Place place = place_of(text_, root_, path);
    const std::size_t entry = place.entry.value_or(0);
    const std::vector<Member>& members = place.members;
    if (entry > 0) {
      splice(members[entry - 1].end, members[entry].end, "");
    } else if (members.size() > 1) {
      splice(members[0].begin, members[1].begin, "");
    } else {
      splice(place.brace + 1, members[0].end, "");
    }
  }
}

void Config::splice(std::size_t begin, std::size_t end, std::string_view replacement) {
  text_.replace(begin, end - begin, replacement);
  root_ = parse_python_json(text_, most_values_);
  is_changed_ = true;
}

}  // namespace ferry::config
