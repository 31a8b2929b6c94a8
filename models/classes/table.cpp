#include "classes/table.hpp"

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iterator>

#include "ferry/encoding.hpp"
#include "models/python_json.hpp"

namespace ferry::models {
namespace {

constexpr const char* table_variable = "FERRY_MODELS";
constexpr std::uint64_t most_table_values = 10'000'000;

Value read_own_entries(const char* path) {
  std::ifstream file{path, std::ios::binary};
  if (std::error_code ignored; !file || std::filesystem::is_directory(path, ignored))
    throw Error(Errc::not_found, "it cannot be opened", concat("correct ", table_variable, ", or unset it"));
  const std::string bytes{std::istreambuf_iterator<char>{file}, {}};
  Value entries = config::parse_python_json(decode_text(bytes), most_table_values);
  if (!entries.is(Value::Kind::dict)) malformed("it is not a JSON object");
  return entries;
}

/// The lines are sorted by key, so a binary search touches only a few pages of the text.
std::optional<Value> find_built_in(std::string_view key) {
  std::string_view lines = built_in_table();
  lines = lines.substr(2, lines.size() - 4);  // Without the lines of the braces.
  while (!lines.empty()) {
    const std::size_t begin = lines.substr(0, lines.size() / 2).rfind('\n') + 1;
    const std::size_t end = lines.find('\n', begin);
    std::string_view line = lines.substr(begin, end - begin);
    const std::string_view found = line.substr(1, line.find('"', 1) - 1);
    if (found == key) {
      line.remove_prefix(found.size() + std::strlen(R"("":)"));
      line.remove_suffix(line.ends_with(',') ? 1 : 0);
      return config::parse_python_json(line, most_table_values);
    }
    lines = key < found ? lines.substr(0, begin) : lines.substr(end + 1);
  }
  return std::nullopt;
}

}  // namespace

Table::Table() {
  const char* path = ::secure_getenv(table_variable);
  if (view(path).empty()) return;
  own_entries_ = within([path] { return concat("in ", quote(path), ", which ", table_variable, " names"); },
                        [path] { return read_own_entries(path); });
}

std::optional<Value> Table::find(std::string_view key) const {
  const Value* own = own_entries_.find(key);
  if (own == nullptr) return find_built_in(key);
  const Value* like = own->find("like");
  if (like == nullptr) return *own;
  std::optional<Value> entry = find_built_in(like->text);
  if (!entry) {
    throw Error(Errc::invalid_argument, concat("in the file that ", table_variable, " names, ", quote(key), " is like ",
                                               quote(like->text), ", which is no class of transformers"));
  }
  // Of repeated keys the last counts, so the user's members win. A class of one's own has a model type of its own.
  entry->append("model_type", {});
  entry->items.insert(entry->items.end(), own->items.begin(), own->items.end());
  return entry;
}

const Value& member(const Value& entry, std::string_view key) {
  static const Value nothing;
  const Value* value = entry.find(key);
  return value == nullptr ? nothing : *value;
}

}  // namespace ferry::models
