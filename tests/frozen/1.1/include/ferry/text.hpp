// Joining, splitting and parsing text.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "ferry/base.h"

namespace ferry {

inline std::string_view view(ferry_str text) {
  return text.size == 0 ? std::string_view{} : std::string_view{text.data, text.size};
}
inline std::string_view view(const char* text) { return text == nullptr ? std::string_view{} : text; }
inline ferry_str to_c(std::string_view text) { return {text.data(), text.size()}; }

namespace detail {

// These stay out of line, since messages are built in thousands of places and inlining them all slows the compiler.
[[gnu::noinline]] inline void append_part(std::string& text, std::string_view part) { text += part; }
[[gnu::noinline]] inline void append_part(std::string& text, char part) { text += part; }
[[gnu::noinline]] inline void append_part(std::string& text, std::int64_t part) { text += std::to_string(part); }
[[gnu::noinline]] inline void append_part(std::string& text, std::uint64_t part) { text += std::to_string(part); }

/// What append_part takes a part as.
template <class Part>
using PartKind =
    std::conditional_t<!std::is_integral_v<Part>, std::string_view,
                       std::conditional_t<std::is_same_v<Part, char>, char,
                                          std::conditional_t<std::is_signed_v<Part>, std::int64_t, std::uint64_t>>>;

template <class... Kinds>
[[gnu::noinline]] std::string join_parts(Kinds... parts) {
  std::string text;
  (append_part(text, parts), ...);
  return text;
}

}  // namespace detail

/// Joins strings and integers.
template <class... Parts>
std::string concat(const Parts&... parts) {
  return detail::join_parts<detail::PartKind<Parts>...>(parts...);
}

/// The number that all of `text` spells, if the type holds it. `base` is for integers.
template <class Number>
std::optional<Number> parse_number(std::string_view text, int base = 10) {
  Number number{};
  const char* last = text.data() + text.size();
  std::from_chars_result parsed{};
  if constexpr (std::is_integral_v<Number>) {
    parsed = std::from_chars(text.data(), last, number, base);  // NOLINT(bugprone-suspicious-stringview-data-usage)
  } else {
    parsed = std::from_chars(text.data(), last, number);  // NOLINT(bugprone-suspicious-stringview-data-usage)
  }
  return parsed.ec == std::errc{} && parsed.ptr == last ? std::optional{number} : std::nullopt;
}

inline std::string hex(std::string_view bytes) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string text;
  text.reserve(bytes.size() * 2);
  for (const char byte : bytes) {
    text += digits[std::uint8_t(byte) >> 4U];
    text += digits[std::uint8_t(byte) & 15U];
  }
  return text;
}

/// The bytes that pairs of hexadecimal digits spell.
inline std::optional<std::string> parse_hex(std::string_view text) {
  if (text.size() % 2 != 0) return std::nullopt;
  std::string bytes(text.size() / 2, '\0');
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    const auto byte = parse_number<std::uint8_t>(text.substr(2 * at, 2), 16);
    if (!byte) return std::nullopt;
    bytes[at] = char(*byte);
  }
  return bytes;
}

/// "1 tensor", "2 tensors".
inline std::string count_of(std::uint64_t count, std::string_view noun) {
  return concat(count, ' ', noun, count == 1 ? "" : "s");
}

inline std::string lower_case(std::string_view text) {
  std::string lowered{text};
  for (char& letter : lowered) letter = letter >= 'A' && letter <= 'Z' ? char(letter - 'A' + 'a') : letter;
  return lowered;
}

/// The non-empty pieces between separators.
inline std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find(separator), text.size());
    if (end > 0) pieces.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return pieces;
}

/// Whether `word` is one of the space-separated `words`.
inline bool is_one_of(std::string_view word, std::string_view words) {
  if (word.empty() || word.find(' ') != std::string_view::npos) return false;
  for (std::size_t at = words.find(word); at != std::string_view::npos; at = words.find(word, at + 1)) {
    const std::size_t end = at + word.size();
    if ((at == 0 || words[at - 1] == ' ') && (end == words.size() || words[end] == ' ')) return true;
  }
  return false;
}

}  // namespace ferry
