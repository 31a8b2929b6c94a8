#include "metadata.hpp"

#include <cmath>

#include "ferry/source.hpp"
#include "format.hpp"
#include "ggml/packed_list.hpp"

namespace ferry::gguf {
namespace {

using Kind = Value::Kind;

template <class Predicate>
std::optional<ValueType> find_type(const Predicate& matches) {
  const auto* found = std::find_if(value_types.begin(), value_types.end(), matches);
  return found == value_types.end() ? std::nullopt : std::optional{ValueType(found - value_types.begin())};
}

bool fits_its_width(const Value& number) {
  if (number.is(Kind::real)) {
    const double real = number.as_real();
    return number.width == 32 && (std::isnan(real) || double(float(real)) == real);
  }
  if (number.width != 8 && number.width != 16 && number.width != 32) return false;
  return number.is(Kind::integer) ? sign_extended(number.bits, number.width / 8U) == number.as_integer()
                                  : number.bits >> number.width == 0;
}

/// A number without a usable width gets 64 bits.
std::optional<ValueType> type_of(const Value& value) {
  if (ggml::PackedList::bytes_of(value) != nullptr) return ValueType::array;
  const bool is_number = value.is(Kind::integer) || value.is(Kind::unsigned_integer) || value.is(Kind::real);
  const int bytes = is_number && fits_its_width(value) ? value.width / 8 : 8;
  return find_type(
      [&](const ValueTypeInfo& info) { return info.kind == value.kind && (!is_number || info.least_bytes == bytes); });
}

/// Empty unless all items have one type.
std::optional<ValueType> item_type_of(const Value& list) {
  if (list.items.empty())
    return find_type([&](const ValueTypeInfo& info) { return info.name == list.text; }).value_or(ValueType::u8);
  const auto type = type_of(list.items.front());
  const auto is_alike = [&](const Value& item) { return type_of(item) == type; };
  return std::all_of(list.items.begin(), list.items.end(), is_alike) ? type : std::nullopt;
}

/// Returns false, with only a part appended, for a value that GGUF cannot hold.
bool append_value(std::string& bytes, const Value& value, ValueType type) {
  if (const std::string* packed = ggml::PackedList::bytes_of(value)) {
    // It may have come from another file's metadata, so its bytes are checked.
    ggml::PackedList::for_each(value, [](const Value& /*item*/) {});
    bytes += *packed;
    return true;
  }
  if (type == ValueType::array) {
    const auto item_type = item_type_of(value);
    if (!item_type) return false;
    append_le(bytes, *item_type);
    append_le<std::uint64_t>(bytes, value.items.size());
    return std::all_of(value.items.begin(), value.items.end(),
                       [&](const Value& item) { return append_value(bytes, item, *item_type); });
  }
  if (type == ValueType::string) {
    append_text(bytes, value.text);
  } else if (type == ValueType::f32) {
    append_le(bytes, float(value.as_real()));
  } else {
    bytes.append(reinterpret_cast<const char*>(&value.bits), info_of(type).least_bytes);
  }
  return true;
}

bool append_entry(std::string& bytes, std::string_view key, const Value& value) {
  const auto type = type_of(value);
  if (!type || key.empty() || !is_utf8(key)) return false;
  append_text(bytes, key);
  append_le(bytes, *type);
  return append_value(bytes, value, *type);
}

}  // namespace

void append_text(std::string& bytes, std::string_view text) {
  append_le<std::uint64_t>(bytes, text.size());
  bytes += text;
}

EncodedMetadata encode_metadata(const Value& metadata, const Session& session) {
  EncodedMetadata encoded;
  std::vector<std::string_view> dropped;
  std::vector<std::string_view> nested;
  for (std::size_t at = 0; at < metadata.entry_count(); ++at) {
    const std::string& key = metadata.key_at(at).text;
    const Value& value = metadata.value_at(at);
    if (const std::size_t start = encoded.bytes.size(); !append_entry(encoded.bytes, key, value)) {
      encoded.bytes.resize(start);
      dropped.push_back(key);
      continue;
    }
    ++encoded.count;
    if (value.is(Kind::list) && item_type_of(value) == ValueType::array) nested.push_back(key);
  }
  if (!dropped.empty()) {
    session.warn("GGUF metadata is numbers, booleans, strings and lists of one type, under UTF-8 keys; dropped " +
                 quote_some(dropped));
  }
  if (!nested.empty())
    session.warn("llama.cpp refuses a file with nested lists in its metadata: " + quote_some(nested));
  return encoded;
}

}  // namespace ferry::gguf
