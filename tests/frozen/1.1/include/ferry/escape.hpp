// Keeping text from a file harmless, in a terminal and in JSON.
#pragma once

#include "ferry/text.hpp"

namespace ferry {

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
