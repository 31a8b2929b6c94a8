// Metadata values and checkpoint trees.
#pragma once

#include <bit>
#include <utility>

#include "ferry/error.hpp"

namespace ferry {

/// The owning twin of ferry_value; base.h says what each field holds for each kind.
struct Value {
  enum class Kind : std::uint16_t {
    null = FERRY_VALUE_NULL,
    boolean = FERRY_VALUE_BOOL,
    integer = FERRY_VALUE_INT,
    unsigned_integer = FERRY_VALUE_UINT,
    big_integer = FERRY_VALUE_BIG_INT,
    real = FERRY_VALUE_FLOAT,
    string = FERRY_VALUE_STRING,
    bytes = FERRY_VALUE_BYTES,
    list = FERRY_VALUE_LIST,
    tuple = FERRY_VALUE_TUPLE,
    set = FERRY_VALUE_SET,
    dict = FERRY_VALUE_DICT,
    tensor = FERRY_VALUE_TENSOR,
    symbol = FERRY_VALUE_SYMBOL,
    object = FERRY_VALUE_OBJECT,
  };

  Kind kind = Kind::null;
  std::uint16_t width = 0;
  std::uint64_t bits = 0;
  std::string text;
  std::vector<Value> items;

  static Value boolean(bool value) { return {Kind::boolean, 0, value ? 1U : 0U, {}, {}}; }
  static Value integer(std::int64_t value, std::uint16_t width = 0) {
    return {Kind::integer, width, std::uint64_t(value), {}, {}};
  }
  static Value unsigned_integer(std::uint64_t value, std::uint16_t width = 0) {
    return {Kind::unsigned_integer, width, value, {}, {}};
  }
  static Value real(double value, std::uint16_t width = 0) {
    return {Kind::real, width, std::bit_cast<std::uint64_t>(value), {}, {}};
  }
  static Value with_text(Kind kind, std::string_view text) { return {kind, 0, 0, std::string{text}, {}}; }
  static Value with_items(Kind kind, std::vector<Value> items = {}) { return {kind, 0, 0, {}, std::move(items)}; }
  static Value string(std::string_view text) { return with_text(Kind::string, text); }
  static Value list(std::vector<Value> items = {}) { return with_items(Kind::list, std::move(items)); }
  static Value tuple(std::vector<Value> items = {}) { return with_items(Kind::tuple, std::move(items)); }
  static Value dict() { return with_items(Kind::dict); }
  static Value tensor(std::string_view name, std::uint64_t roles = 0) {
    return {Kind::tensor, 0, roles, std::string{name}, {}};
  }
  static Value object(std::string_view type, Value arguments, Value state, Value contents) {
    Value made = with_text(Kind::object, type);
    made.items.reserve(3);
    for (Value* part : {&arguments, &state, &contents}) made.items.push_back(std::move(*part));
    return made;
  }

  bool is(Kind other) const { return kind == other; }
  std::int64_t as_integer() const { return std::int64_t(bits); }
  double as_real() const { return std::bit_cast<double>(bits); }

  // Of a dict.
  std::size_t entry_count() const { return items.size() / 2; }
  const Value& key_at(std::size_t entry) const { return items[2 * entry]; }
  const Value& value_at(std::size_t entry) const { return items[2 * entry + 1]; }
  Value& value_at(std::size_t entry) { return items[2 * entry + 1]; }
  /// Does not look for an earlier entry with that key.
  void append(Value key, Value value) {
    items.push_back(std::move(key));
    items.push_back(std::move(value));
  }
  void append(std::string_view key, Value value) { append(string(key), std::move(value)); }
  /// The value under a string key; null if there is none or this is no dict. Takes linear time.
  const Value* find(std::string_view key) const {
    for (std::size_t entry = is(Kind::dict) ? entry_count() : 0; entry-- > 0;) {
      if (key_at(entry).is(Kind::string) && key_at(entry).text == key) return &value_at(entry);
    }
    return nullptr;
  }
  /// As `find`, for a file in which the key must be there, with a value of that kind.
  const Value& require(std::string_view key, Kind wanted) const {
    if (const Value* value = find(key); value != nullptr && value->is(wanted)) return *value;
    malformed("it lacks a valid ", quote(key));
  }

  // Of an object.
  const Value& arguments() const { return items[0]; }
  const Value& state() const { return items[1]; }
  const Value& contents() const { return items[2]; }

  friend bool operator==(const Value&, const Value&) = default;
};

/// No value nests deeper than this, whatever the depth limit is set to.
inline constexpr std::size_t deepest_value = 1024;

/// Copies a C value, and checks that it is well formed.
inline Value from_c(const ferry_value& value, std::size_t depth = 0) {
  const bool well_formed = value.kind <= FERRY_VALUE_OBJECT && value.width <= 64 && depth <= deepest_value &&
                           (value.items != nullptr || value.item_count == 0) &&
                           (value.kind != FERRY_VALUE_DICT || value.item_count % 2 == 0) &&
                           (value.kind != FERRY_VALUE_OBJECT || value.item_count == 3);
  if (!well_formed) throw Error(Errc::invalid_argument, "a ferry_value is not well formed, or nests too deeply");
  Value copy{Value::Kind(value.kind), std::uint16_t(value.width), value.bits, std::string{view(value.text)}, {}};
  copy.items.reserve(value.item_count);
  for (std::size_t at = 0; at < value.item_count; ++at) copy.items.push_back(from_c(value.items[at], depth + 1));
  return copy;
}

/// A Value as C sees it. Valid while that Value is unchanged.
class CValue {
 public:
  explicit CValue(const Value& value) : nodes_(count(value)) {
    std::size_t used = 1;
    fill(nodes_.front(), value, used);
  }
  CValue(const CValue&) = delete;
  CValue& operator=(const CValue&) = delete;

  const ferry_value* get() const { return nodes_.data(); }

 private:
  static std::size_t count(const Value& value) {
    std::size_t total = 1;
    for (const Value& item : value.items) total += count(item);
    return total;
  }

  void fill(ferry_value& node, const Value& value, std::size_t& used) {
    ferry_value* items = nodes_.data() + used;
    used += value.items.size();
    node = {std::uint32_t(value.kind), value.width, value.bits, to_c(value.text), items, value.items.size()};
    for (const Value& item : value.items) fill(*items++, item, used);
  }

  std::vector<ferry_value> nodes_;
};

}  // namespace ferry
