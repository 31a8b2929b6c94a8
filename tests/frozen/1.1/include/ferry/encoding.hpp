// Text files as editors and shells on Windows save them.
#pragma once

#include <filesystem>

#include "ferry/error.hpp"

namespace ferry {

/// All but the first start with a byte order mark.
enum class TextEncoding { utf8, marked_utf8, utf16_little, utf16_big };

namespace detail {

inline constexpr std::string_view utf8_mark = "\xEF\xBB\xBF";

inline std::string swapped_if_big(std::string bytes, TextEncoding encoding) {
  for (std::size_t at = 0; encoding == TextEncoding::utf16_big && at + 1 < bytes.size(); at += 2)
    std::swap(bytes[at], bytes[at + 1]);
  return bytes;
}

// A path is the standard library's one converter between UTF-8 and UTF-16 that is not deprecated.
inline std::string from_utf16(std::string_view little) {
  if (little.size() % 2 != 0) malformed("the UTF-16 text ends in the middle of a character");
  std::u16string units(little.size() / 2, u'\0');
  std::memcpy(units.data(), little.data(), little.size());
  try {
    return std::filesystem::path{units}.string();
  } catch (const std::filesystem::filesystem_error&) {
    malformed("the UTF-16 text has half of a surrogate pair");
  }
}

}  // namespace detail

inline TextEncoding encoding_of(std::string_view bytes) {
  if (bytes.starts_with("\xFF\xFE")) return TextEncoding::utf16_little;
  if (bytes.starts_with("\xFE\xFF")) return TextEncoding::utf16_big;
  return bytes.starts_with(detail::utf8_mark) ? TextEncoding::marked_utf8 : TextEncoding::utf8;
}

/// A text file's bytes as UTF-8, without a byte order mark.
inline std::string decode_text(std::string bytes) {
  const TextEncoding encoding = encoding_of(bytes);
  if (encoding == TextEncoding::marked_utf8) {
    bytes.erase(0, detail::utf8_mark.size());
  } else if (encoding != TextEncoding::utf8) {
    bytes = detail::from_utf16(detail::swapped_if_big(bytes.substr(2), encoding));
  }
  if (bytes.find('\0') == std::string::npos) return bytes;
  throw Error(Errc::malformed, "it holds NUL characters, so it is neither UTF-8 nor UTF-16 with a byte order mark",
              "save it as UTF-8, or fetch it again if it is damaged");
}

}  // namespace ferry
