// GGUF's constants.
//
// A file is "GGUF", a u32 version, u64 counts of tensors and of metadata entries, those entries, a table of the
// tensors, and their data. The data, and each tensor in it, starts on a multiple of the alignment.
#pragma once

#include <array>

#include "ferry/value.hpp"

namespace ferry::gguf {

inline constexpr std::string_view magic = "GGUF";
inline constexpr std::uint32_t oldest_version = 2;
inline constexpr std::uint32_t newest_version = 3;
inline constexpr std::uint64_t default_alignment = 32;

inline constexpr std::string_view alignment_key = "general.alignment";
inline constexpr std::string_view split_index_key = "split.no";
inline constexpr std::string_view split_count_key = "split.count";
inline constexpr std::string_view split_tensors_key = "split.tensors.count";

inline bool is_split_key(std::string_view key) {
  return key == split_index_key || key == split_count_key || key == split_tensors_key;
}

enum class ValueType : std::uint32_t { u8, i8, u16, i16, u32, i32, f32, boolean, string, array, u64, i64, f64 };

struct ValueTypeInfo {
  std::string_view name;  ///< As an empty array records it.
  Value::Kind kind;
  std::uint16_t least_bytes;  ///< All of a number; the part before the contents of a string or an array.
};

/// In the order of ValueType.
inline constexpr std::array<ValueTypeInfo, 13> value_types{{
    {"u8", Value::Kind::unsigned_integer, 1},
    {"i8", Value::Kind::integer, 1},
    {"u16", Value::Kind::unsigned_integer, 2},
    {"i16", Value::Kind::integer, 2},
    {"u32", Value::Kind::unsigned_integer, 4},
    {"i32", Value::Kind::integer, 4},
    {"f32", Value::Kind::real, 4},
    {"bool", Value::Kind::boolean, 1},
    {"string", Value::Kind::string, 8},
    {"array", Value::Kind::list, 12},
    {"u64", Value::Kind::unsigned_integer, 8},
    {"i64", Value::Kind::integer, 8},
    {"f64", Value::Kind::real, 8},
}};

inline const ValueTypeInfo& info_of(ValueType type) { return value_types.at(std::size_t(type)); }

/// Takes the low `bytes` bytes as a signed number.
inline std::int64_t sign_extended(std::uint64_t bits, unsigned bytes) {
  const unsigned spare = 64 - 8 * bytes;
  return std::int64_t(bits << spare) >> spare;
}

}  // namespace ferry::gguf
