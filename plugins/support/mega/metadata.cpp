#include "mega/metadata.hpp"

#include <array>
#include <unordered_set>

#include "ferry/value_limit.hpp"

namespace ferry::mega {
namespace {

using Kind = Value::Kind;

// In the order of their numbers in a file.
enum class Type : std::uint32_t { u8, i8, u16, i16, u32, i32, u64, i64, f32, f64, boolean, string, array };

struct TypeInfo {
  std::string_view name;
  Kind kind;
  std::uint16_t width;
};

constexpr std::array<TypeInfo, 13> types{{{"u8", Kind::unsigned_integer, 8},
                                          {"i8", Kind::integer, 8},
                                          {"u16", Kind::unsigned_integer, 16},
                                          {"i16", Kind::integer, 16},
                                          {"u32", Kind::unsigned_integer, 32},
                                          {"i32", Kind::integer, 32},
                                          {"u64", Kind::unsigned_integer, 64},
                                          {"i64", Kind::integer, 64},
                                          {"f32", Kind::real, 32},
                                          {"f64", Kind::real, 64},
                                          {"bool", Kind::boolean, 0},
                                          {"string", Kind::string, 0},
                                          {"array", Kind::list, 0}}};

const TypeInfo& info(Type type) { return types.at(std::size_t(type)); }
bool is_integer(Type type) { return type <= Type::i64; }
bool is_number(Type type) { return type <= Type::f64; }
bool is_negative(const Value& value) { return value.is(Kind::integer) && value.as_integer() < 0; }

class ValueReader {
 public:
  ValueReader(Cursor& cursor, const Session& session) : cursor_(cursor), session_(session) {}

  void expect(std::uint64_t count, std::string_view what) {
    cursor_.source().require(cursor_.position(), count, what);
    check_value_count(values_ += count, cursor_.position(), session_.limit(Limit::objects),
                      "the number of metadata values");
    // One byte of an array becomes a whole Value, so the size in the file is no bound on memory.
    session_.check_limit(Limit::header_bytes, values_ * sizeof(Value), "the metadata's size in memory");
  }

  Type read_type() {
    const auto number = cursor_.read_le<std::uint32_t>("a value's type");
    if (number >= types.size()) malformed("unknown value type ", number);
    return Type{number};
  }

  Value read(Type type, std::uint64_t depth = 0) {
    switch (type) {
      case Type::f32: return Value::real(cursor_.read_le<float>("a value"), 32);
      case Type::f64: return Value::real(cursor_.read_le<double>("a value"), 64);
      case Type::boolean: return Value::boolean(cursor_.read_le<std::uint8_t>("a value") != 0);
      case Type::string: return Value::string(read_text<std::uint64_t>(cursor_, "a string", session_));
      case Type::array: return read_array(depth + 1);
      default: return read_integer(info(type));
    }
  }

 private:
  Value read_integer(const TypeInfo& type) {
    std::uint64_t bits = 0;
    const std::string_view bytes = cursor_.read(type.width / 8U, "a value");
    std::memcpy(&bits, bytes.data(), bytes.size());
    if (type.kind == Kind::unsigned_integer) return Value::unsigned_integer(bits, type.width);
    const unsigned unused = 64U - type.width;
    return Value::integer(std::int64_t(bits << unused) >> unused, type.width);
  }

  Value read_array(std::uint64_t depth) {
    session_.check_limit(Limit::depth, depth, "the depth of nested arrays");
    const Type type = read_type();
    const auto count = cursor_.read_le<std::uint64_t>("an array's length");
    expect(count, "an array");
    Value array = Value::list();
    if (count == 0 && type != Type::string) array.text = info(type).name;
    array.items.reserve(count);
    for (std::uint64_t at = 0; at < count; ++at) array.items.push_back(read(type, depth));
    return array;
  }

  Cursor& cursor_;
  const Session& session_;
  std::uint64_t values_ = 0;
};

std::optional<Type> element_type(const Value& list);

/// A number of unknown width gets the type that megatensors would give it, where it has one.
std::optional<Type> type_of(const Value& value) {
  if (value.is(Kind::string) && !is_utf8(value.text)) return std::nullopt;
  if (value.is(Kind::list) && !element_type(value)) return std::nullopt;
  for (std::uint32_t number = 0; number < types.size(); ++number) {
    if (types.at(number).kind == value.kind && types.at(number).width == value.width) return Type{number};
  }
  if (value.is(Kind::real)) return Type::f64;
  if (is_negative(value)) return value.as_integer() >= INT32_MIN ? Type::i32 : Type::i64;
  if (value.is(Kind::integer) || value.is(Kind::unsigned_integer))
    return value.bits > UINT32_MAX ? Type::u64 : Type::u32;
  return std::nullopt;
}

/// The one type that holds every item exactly.
std::optional<Type> element_type(const Value& list) {
  if (list.items.empty()) {
    const auto named =
        std::find_if(types.begin(), types.end(), [&](const TypeInfo& one) { return one.name == list.text; });
    return named == types.end() ? Type::string : Type(named - types.begin());
  }
  constexpr std::uint64_t exact_in_double = 1ULL << 53U;
  std::optional<Type> common;
  bool has_negative = false;
  std::uint64_t largest = 0;
  for (const Value& item : list.items) {
    const auto type = type_of(item);
    if (!type) return std::nullopt;
    if (is_integer(*type)) largest = std::max(largest, is_negative(item) ? ~item.bits : item.bits);
    has_negative = has_negative || is_negative(item);
    if (!common || common == type) {
      common = type;
    } else if (is_integer(*common) && is_integer(*type)) {
      common = has_negative ? Type::i64 : Type::u64;
    } else if (is_number(*common) && is_number(*type)) {
      common = Type::f64;
    } else {
      return std::nullopt;
    }
  }
  const bool loses =
      (common == Type::i64 && largest > INT64_MAX) || (common == Type::f64 && largest >= exact_in_double);
  return loses ? std::nullopt : common;
}

double as_double(const Value& number) {
  return number.is(Kind::real) ? number.as_real()
         : is_negative(number) ? double(number.as_integer())
                               : double(number.bits);
}

Type required(const std::optional<Type>& type) {
  if (!type) throw Error(Errc::unsupported, "MEGA has no type for a metadata value");
  return *type;
}

void append_value(std::string& bytes, const Value& value, Type type) {
  switch (type) {
    case Type::f32: return append_le(bytes, float(value.as_real()));
    case Type::f64: return append_le(bytes, as_double(value));
    case Type::boolean: return append_le(bytes, std::uint8_t(value.bits));
    case Type::string: return append_text<std::uint64_t>(bytes, value.text);
    case Type::array: break;
    default: bytes.append(reinterpret_cast<const char*>(&value.bits), info(type).width / 8U); return;
  }
  const Type element = required(element_type(value));
  append_le(bytes, element);
  append_le<std::uint64_t>(bytes, value.items.size());
  for (const Value& item : value.items) append_value(bytes, item, element);
}

}  // namespace

Value read_metadata(Cursor& cursor, std::uint64_t count, const Session& session) {
  ValueReader reader{cursor, session};
  reader.expect(count, "the metadata's keys");
  reader.expect(count, "the metadata's values");
  Value metadata = Value::dict();
  std::unordered_set<std::string> seen;
  for (std::uint64_t at = 0; at < count; ++at) {
    const std::string name = read_text<std::uint64_t>(cursor, "a metadata key", session);
    if (!seen.insert(name).second) malformed("the metadata key ", quote(name), " is repeated");
    within([&] { return "metadata " + quote(name); }, [&] { metadata.append(name, reader.read(reader.read_type())); });
  }
  return metadata;
}

bool is_storable(const Value& value) { return type_of(value).has_value(); }

void append_metadata(std::string& bytes, const Value& metadata) {
  for (std::size_t at = 0; at < metadata.entry_count(); ++at) {
    const Type type = required(type_of(metadata.value_at(at)));
    append_text<std::uint64_t>(bytes, metadata.key_at(at).text);
    append_le(bytes, type);
    append_value(bytes, metadata.value_at(at), type);
  }
}

std::optional<std::uint64_t> find_number(const Value& metadata, std::string_view name) {
  const Value* value = metadata.find(name);
  if (value == nullptr) return std::nullopt;
  if (!(value->is(Kind::integer) || value->is(Kind::unsigned_integer)) || is_negative(*value))
    malformed("metadata ", quote(name), " is not a non-negative integer");
  return value->bits;
}

std::optional<std::string_view> find_text(const Value& metadata, std::string_view name) {
  const Value* value = metadata.find(name);
  if (value == nullptr) return std::nullopt;
  if (!value->is(Kind::string)) malformed("metadata ", quote(name), " is not a string");
  return value->text;
}

std::string from_hex(std::string_view text) {
  if (auto bytes = parse_hex(text)) return std::move(*bytes);
  malformed(quote(text), " is not hexadecimal");
}

}  // namespace ferry::mega
