// MEGA's typed metadata entries, as the header and the footer overlay hold them.
#pragma once

#include <limits>

#include "ferry/cursor.hpp"
#include "ferry/session.hpp"
#include "ferry/value.hpp"

namespace ferry::mega {

/// Text after its length, which is a `Length`.
template <class Length>
std::string read_text(Cursor& cursor, std::string_view what, const Session& session) {
  const std::uint64_t length = cursor.read_le<Length>(what);
  cursor.source().require(cursor.position(), length, what);
  session.check_limit(Limit::header_bytes, cursor.position() + length, "the header's size");
  return std::string{cursor.read(length, what)};
}

template <class Length>
void append_text(std::string& bytes, std::string_view text) {
  if (text.size() > std::numeric_limits<Length>::max()) throw Error(Errc::limit, quote(text) + " is too long for MEGA");
  append_le(bytes, Length(text.size()));
  bytes += text;
}

/// Reads `count` entries into a dict. Numbers keep their widths.
Value read_metadata(Cursor& cursor, std::uint64_t count, const Session& session);

/// Whether MEGA has a type for it.
bool is_storable(const Value& value);

/// Appends the entries of a dict whose values are all storable, without their count.
void append_metadata(std::string& bytes, const Value& metadata);

/// The value of a key that must be a non-negative integer if it is there.
std::optional<std::uint64_t> find_number(const Value& metadata, std::string_view name);
/// The value of a key that must be a string if it is there.
std::optional<std::string_view> find_text(const Value& metadata, std::string_view name);

/// The bytes that hexadecimal text stands for.
std::string from_hex(std::string_view text);

}  // namespace ferry::mega
