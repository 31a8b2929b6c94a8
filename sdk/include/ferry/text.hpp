// Building messages, and keeping text from a file harmless.
#pragma once

#include <algorithm>
#include <cstdint>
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

/// Joins strings and integers.
template <class... Parts>
std::string concat(const Parts&... parts) {
  std::string text;
  const auto append = [&text](const auto& part) {
    using Part = std::decay_t<decltype(part)>;
    if constexpr (std::is_integral_v<Part> && !std::is_same_v<Part, char>) {
      text += std::to_string(part);
    } else {
      text += part;
    }
  };
  (append(parts), ...);
  return text;
}

/// The length of the valid UTF-8 sequence that `text` starts with, or 0.
inline std::size_t utf8_length(std::string_view text) {
  const auto byte = [&](std::size_t at) -> unsigned { return at < text.size() ? std::uint8_t(text[at]) : 0x100; };
  const auto continues = [&](std::size_t at, unsigned low = 0x80, unsigned high = 0xBF) {
    return byte(at) >= low && byte(at) <= high;
  };
  const unsigned lead = byte(0);
  if (lead < 0x80) return 1;
  if (lead < 0xC2 || lead > 0xF4) return 0;
  if (lead < 0xE0) return continues(1) ? 2 : 0;
  if (lead < 0xF0) return continues(1, lead == 0xE0 ? 0xA0 : 0x80, lead == 0xED ? 0x9F : 0xBF) && continues(2) ? 3 : 0;
  return continues(1, lead == 0xF0 ? 0x90 : 0x80, lead == 0xF4 ? 0x8F : 0xBF) && continues(2) && continues(3) ? 4 : 0;
}

inline bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    const std::size_t length = std::uint8_t(text.front()) < 0x80 ? 1 : utf8_length(text);
    if (length == 0) return false;
    text.remove_prefix(length);
  }
  return true;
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

/// Spells as \xNN what a terminal would obey: control characters, direction overrides and invalid UTF-8.
inline std::string printable(std::string_view text) {
  std::string safe;
  safe.reserve(text.size());
  while (!text.empty()) {
    const auto* odd = std::find_if(text.begin(), text.end(), [](char byte) { return byte < ' ' || byte > '~'; });
    safe.append(text.begin(), odd);
    text = {odd, text.end()};
    if (text.empty()) break;
    const std::size_t length = utf8_length(text);
    const std::string_view letter = text.substr(0, std::max<std::size_t>(length, 1));
    std::uint32_t packed = 0;
    for (const char byte : letter) packed = packed << 8U | std::uint8_t(byte);
    const bool overrides = (packed >= 0xE280A8 && packed <= 0xE280AE) || (packed >= 0xE281A6 && packed <= 0xE281A9);
    if (packed < 0xC2A0 || overrides) {
      for (const char byte : letter) safe += "\\x" + hex({&byte, 1});
    } else {
      safe += letter;
    }
    text.remove_prefix(letter.size());
  }
  return safe;
}

/// A name for a message: in quotes, printable, and cut short if it is very long.
inline std::string quote(std::string_view name) {
  constexpr std::size_t longest = 400;
  return concat('\'', printable(name.substr(0, longest)), name.size() > longest ? "...'" : "'");
}

/// "1 tensor", "2 tensors".
inline std::string count_of(std::uint64_t count, std::string_view noun) {
  return concat(count, ' ', noun, count == 1 ? "" : "s");
}

/// "'a', 'b', 'c' and 4 more".
template <class Names>
std::string quote_some(const Names& names, std::size_t most = 3) {
  std::string text;
  std::size_t shown = 0;
  for (const auto& name : names) {
    if (shown == most) return concat(text, " and ", names.size() - shown, " more");
    text += concat(shown++ == 0 ? "" : ", ", quote(name));
  }
  return text;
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

/// Whether all of `text` fits a pattern in which `*` stands for any run of bytes, dots included, and `?` for one.
inline bool matches_glob(std::string_view text, std::string_view pattern) {
  std::size_t in_pattern = 0;
  std::size_t after_star = 0;  // 0 until there is one.
  std::size_t star_end = 0;
  for (std::size_t at = 0; at < text.size();) {
    const bool has_more = in_pattern < pattern.size();
    if (has_more && pattern[in_pattern] == '*') {
      after_star = ++in_pattern;
      star_end = at;
    } else if (has_more && (pattern[in_pattern] == '?' || pattern[in_pattern] == text[at])) {
      ++in_pattern;
      ++at;
    } else if (after_star > 0) {
      in_pattern = after_star;
      at = ++star_end;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', in_pattern) == std::string_view::npos;
}

/// "00042", as shards are numbered.
inline std::string five_digits(std::size_t number) {
  const std::string digits = std::to_string(number);
  return std::string(5 - std::min<std::size_t>(digits.size(), 5), '0') + digits;
}

/// Appends `text` as a JSON string. A byte that is not UTF-8 becomes U+FFFD.
inline void append_json_string(std::string& json, std::string_view text) {
  json += '"';
  while (!text.empty()) {
    const auto* odd = std::find_if(text.begin(), text.end(),
                                   [](char byte) { return byte < ' ' || byte > '~' || byte == '"' || byte == '\\'; });
    json.append(text.begin(), odd);
    text = {odd, text.end()};
    if (text.empty()) break;
    const char first = text.front();
    const std::size_t length = utf8_length(text);
    if (length == 0) {
      json += "\\ufffd";
    } else if (length > 1) {
      json += text.substr(0, length);
    } else if (first < ' ' || first == '\x7f') {
      json += "\\u00" + hex({&first, 1});
    } else {
      json += '\\';
      json += first;
    }
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  json += '"';
}

}  // namespace ferry
