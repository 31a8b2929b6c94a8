#include "json/tagged.hpp"

#include <cmath>
#include <span>

#include "common/json_writer.hpp"
#include "ferry/tree.hpp"
#include "json/widths.hpp"

namespace ferry::core {
namespace {

using Kind = Value::Kind;

bool is_plain_key(const Value& key) { return key.is(Kind::string) && !key.text.starts_with('$') && is_utf8(key.text); }

void write_tagged(JsonWriter& json, const Value& value);

void write_dict(JsonWriter& json, const Value& dict) {
  bool is_plain = true;
  for (std::size_t at = 0; at < dict.entry_count(); ++at) is_plain = is_plain && is_plain_key(dict.key_at(at));
  json.begin_object();
  if (is_plain) {
    for (std::size_t at = 0; at < dict.entry_count(); ++at)
      write_tagged(json.key(dict.key_at(at).text), dict.value_at(at));
  } else {
    json.key("$dict").begin_array();
    for (std::size_t at = 0; at < dict.entry_count(); ++at)
      json.array(std::span{dict.items}.subspan(2 * at, 2), write_tagged);
    json.end();
  }
  json.end();
}

void write_number(JsonWriter& json, const Value& number) {
  const std::string width = width_name(number);
  if (!width.empty()) json.begin_object().key(concat('$', width));
  if (number.is(Kind::integer)) {
    json.value(number.as_integer());
  } else if (number.is(Kind::unsigned_integer)) {
    json.value(number.bits);
  } else if (const double real = number.as_real(); std::isfinite(real)) {
    json.raw(real_text(real));
  } else {
    json.begin_object().member("$float", std::isnan(real) ? "nan" : real > 0 ? "inf" : "-inf").end();
  }
  if (!width.empty()) json.end();
}

void write_tagged_text(JsonWriter& json, std::string_view tag, std::string_view text) {
  json.begin_object().member(tag, text).end();
}

void write_string(JsonWriter& json, std::string_view text) {
  if (!is_utf8(text)) return write_tagged_text(json, "$text", hex(text));
  json.value(text);
}

void write_named(JsonWriter& json, std::string_view tag, const Value& value) {
  write_string(json.begin_object().key(tag), value.text);
  if (value.bits != 0) json.member("flags", value.bits);
  if (value.is(Kind::object)) {
    if (!value.arguments().items.empty()) json.key("arguments").array(value.arguments().items, write_tagged);
    if (!value.state().is(Kind::null)) write_tagged(json.key("state"), value.state());
    if (!value.contents().is(Kind::null)) write_tagged(json.key("contents"), value.contents());
  }
  json.end();
}

void write_tagged(JsonWriter& json, const Value& value) {
  switch (value.kind) {
    case Kind::null: json.null(); return;
    case Kind::boolean: json.value(value.bits != 0); return;
    case Kind::integer:
    case Kind::unsigned_integer:
    case Kind::real: return write_number(json, value);
    case Kind::big_integer: return write_tagged_text(json, "$int", value.text);
    case Kind::string: return write_string(json, value.text);
    case Kind::bytes: return write_tagged_text(json, "$bytes", hex(value.text));
    case Kind::list:
      if (value.items.empty() && !value.text.empty()) return write_tagged_text(json, "$empty", value.text);
      json.array(value.items, write_tagged);
      return;
    case Kind::tuple: json.begin_object().key("$tuple").array(value.items, write_tagged).end(); return;
    case Kind::set: json.begin_object().key("$set").array(value.items, write_tagged).end(); return;
    case Kind::dict: return write_dict(json, value);
    case Kind::tensor: return write_named(json, "$tensor", value);
    case Kind::symbol: return write_named(json, "$symbol", value);
    case Kind::object: return write_named(json, "$object", value);
  }
}

const Value& expect(const Value& json, Kind kind) {
  if (!json.is(kind)) malformed("a tag holds the wrong kind of value");
  return json;
}

std::string from_hex(const Value& json) {
  if (auto bytes = parse_hex(expect(json, Kind::string).text)) return std::move(*bytes);
  malformed("invalid hexadecimal bytes");
}

Value big_integer(const std::string& text) {
  const std::string_view digits = std::string_view{text}.substr(text.starts_with('-') ? 1 : 0);
  if (digits.empty() || digits.find_first_not_of("0123456789abcdef") != std::string_view::npos) {
    malformed("invalid hexadecimal integer ", quote(text));
  }
  return Value::with_text(Kind::big_integer, text);
}

Value special_real(const std::string& text) {
  if (!is_one_of(text, "nan inf -inf")) malformed("invalid float ", quote(text));
  return Value::real(text == "nan" ? double{NAN} : text == "inf" ? HUGE_VAL : -HUGE_VAL);
}

Value dict_from_pairs(Value pairs) {
  Value dict = Value::dict();
  for (Value& pair : pairs.items) {
    if (expect(pair, Kind::list).items.size() != 2) malformed("a $dict entry is not a key and a value");
    dict.append(std::move(pair.items[0]), std::move(pair.items[1]));
  }
  return dict;
}

Value named(Kind kind, Value& json) {
  const std::string& name = expect(json.value_at(0), Kind::string).text;
  Value value = kind == Kind::object ? Value::object(name, Value::tuple(), {}, {}) : Value::with_text(kind, name);
  for (std::size_t at = 1; at < json.entry_count(); ++at) {
    const std::string& key = json.key_at(at).text;
    Value& field = json.value_at(at);
    if (key == "flags") {
      value.bits = expect(field, Kind::integer).bits;
    } else if (kind == Kind::object && key == "arguments" && field.is(Kind::list)) {
      value.items[0].items = std::move(field.items);
    } else if (kind == Kind::object && key == "state") {
      value.items[1] = std::move(field);
    } else if (kind == Kind::object && key == "contents" && (field.is(Kind::list) || field.is(Kind::dict))) {
      value.items[2] = std::move(field);
    } else {
      malformed("unexpected member ", quote(key));
    }
  }
  return value;
}

/// `json` is a dict whose members are decoded already, and whose first key is the tag.
Value from_tag(Value json) {
  const std::string tag = json.key_at(0).text.substr(1);
  if (tag == "tensor") return named(Kind::tensor, json);
  if (tag == "symbol") return named(Kind::symbol, json);
  if (tag == "object") return named(Kind::object, json);
  if (json.entry_count() > 1) malformed("unexpected member ", quote(json.key_at(1).text));
  Value& payload = json.value_at(0);
  if (tag == "bytes" || tag == "text")
    return Value::with_text(tag == "text" ? Kind::string : Kind::bytes, from_hex(payload));
  if (tag == "int") return big_integer(expect(payload, Kind::string).text);
  if (tag == "float") return special_real(expect(payload, Kind::string).text);
  if (tag == "empty") return Value::with_text(Kind::list, expect(payload, Kind::string).text);
  if (is_one_of(tag, width_names)) return with_width(payload, tag);
  if (!is_one_of(tag, "dict tuple set")) malformed("unknown tag ", quote('$' + tag));
  expect(payload, Kind::list);
  if (tag == "dict") return dict_from_pairs(std::move(payload));
  return Value::with_items(tag == "set" ? Kind::set : Kind::tuple, std::move(payload.items));
}

}  // namespace

std::string tagged_json(const Value& value) {
  JsonWriter json;
  write_tagged(json, value);
  return json.take();
}

Value from_tagged_json(Value json) {
  for (Value& item : json.items) item = from_tagged_json(std::move(item));
  // Another tool may have sorted the members, so the tag need not be first.
  for (std::size_t at = 0; json.is(Kind::dict) && at < json.entry_count(); ++at) {
    if (!json.key_at(at).text.starts_with('$')) continue;
    std::swap(json.items[0], json.items[2 * at]);
    std::swap(json.items[1], json.items[2 * at + 1]);
    return from_tag(std::move(json));
  }
  return json;
}

}  // namespace ferry::core
