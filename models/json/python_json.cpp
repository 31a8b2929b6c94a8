#include "models/python_json.hpp"

#include <cmath>
#include <deque>

#include "common/json_reader.hpp"
#include "ferry/tree.hpp"

namespace ferry::config {
namespace {

using Kind = Value::Kind;

// Python neither reads nor writes an integer with more decimal digits than this.
constexpr std::size_t most_decimal_digits = 4300;
constexpr std::size_t most_hex_digits = 3570;

/// An integer of any size, with its sign, in another base.
std::string change_base(std::string_view number, unsigned from, unsigned to) {
  constexpr std::string_view digits = "0123456789abcdef";
  const bool is_negative = number.starts_with('-');
  std::vector<unsigned> lowest_first{0};
  for (const char digit : number.substr(is_negative ? 1 : 0)) {
    auto carry = unsigned(digits.find(digit) % digits.size());
    for (unsigned& place : lowest_first) {
      carry += place * from;
      place = carry % to;
      carry /= to;
    }
    for (; carry > 0; carry /= to) lowest_first.push_back(carry % to);
  }
  std::string changed = is_negative ? "-" : "";
  for (std::size_t at = lowest_first.size(); at-- > 0;) changed += digits[lowest_first[at]];
  return changed;
}

/// The value of a bare word that strict JSON would refuse or round, or of null.
std::optional<Value> extended_value(std::string_view word) {
  if (word == "null") return Value{};
  if (word == "NaN") return Value::real(NAN);
  if (word == "Infinity" || word == "-Infinity") return Value::real(word.front() == '-' ? -HUGE_VAL : HUGE_VAL);
  std::int64_t number = 0;
  const auto [end, failure] = std::from_chars(word.data(), word.data() + word.size(), number);
  if (failure != std::errc::result_out_of_range || end != word.data() + word.size()) return std::nullopt;
  if (word.size() > most_decimal_digits + 1) malformed("an integer has ", word.size(), " digits");
  return Value::with_text(Kind::big_integer, change_base(word, 10, 16));
}

std::size_t token_length(std::string_view text) {
  if (text.front() != '"') return std::clamp<std::size_t>(text.find_first_of("\"[]{},: \t\r\n"), 1, text.size());
  std::size_t at = 1;
  while (at < text.size() && text[at] != '"') at += text[at] == '\\' ? 2 : 1;
  return std::min(at + 1, text.size());
}

void replace_nulls(Value& value, std::deque<Value>& replacements) {
  if (value.is(Kind::null) && !replacements.empty()) {
    value = std::move(replacements.front());
    replacements.pop_front();
  }
  for (Value& item : value.items) replace_nulls(item, replacements);
}

std::string real_json(double real) {
  return std::isfinite(real) ? real_text(real) : std::isnan(real) ? "NaN" : real > 0 ? "Infinity" : "-Infinity";
}

void append_children(std::string& json, const Value& container) {
  const bool has_keys = container.is(Kind::dict) || container.is(Kind::object);
  json += has_keys ? '{' : '[';
  const std::size_t start = json.size();
  for_each_child(container, [&](const Value& key, const Value& child) {
    if (json.size() > start) json += ',';
    if (has_keys) {
      append_json_string(json, key_text(key));
      json += ':';
    }
    append_python_json(json, child);
  });
  json += has_keys ? '}' : ']';
}

}  // namespace

// The parser sees a null for each extended value, and they are put back in order.
Value parse_python_json(std::string_view text, std::uint64_t most_values) {
  std::string strict;
  std::deque<Value> replacements;
  while (!text.empty()) {
    const std::string_view token = text.substr(0, token_length(text));
    text.remove_prefix(token.size());
    auto extended = extended_value(token);
    strict += extended ? "null" : token;
    // Beyond the limit, the parser fails.
    if (extended && replacements.size() < most_values) replacements.push_back(std::move(*extended));
  }
  Value value = ferry::read_json(strict, most_values);
  replace_nulls(value, replacements);
  return value;
}

void append_python_json(std::string& json, const Value& value) {
  switch (value.kind) {
    case Kind::null: json += "null"; return;
    case Kind::boolean: json += value.bits != 0 ? "true" : "false"; return;
    case Kind::integer:
    case Kind::unsigned_integer: json += key_text(value); return;
    case Kind::real: json += real_json(value.as_real()); return;
    case Kind::big_integer:
      if (value.text.size() > most_hex_digits) return append_json_string(json, key_text(value));
      json += change_base(value.text, 16, 10);
      return;
    case Kind::bytes: return append_json_string(json, hex(value.text));
    case Kind::string:
    case Kind::tensor:
    case Kind::symbol: return append_json_string(json, value.text);
    default: return append_children(json, value);
  }
}

std::string python_json(const Value& value) {
  std::string json;
  append_python_json(json, value);
  return json;
}

}  // namespace ferry::config
