#include "config/encoding.hpp"

#include <filesystem>

#include "ferry/error.hpp"

namespace ferry::config {
namespace {

constexpr std::string_view utf8_mark = "\xEF\xBB\xBF";

std::string swapped_if_big(std::string bytes, Encoding encoding) {
  for (std::size_t at = 0; encoding == Encoding::utf16_big && at + 1 < bytes.size(); at += 2)
    std::swap(bytes[at], bytes[at + 1]);
  return bytes;
}

}  // namespace

Encoding encoding_of(std::string_view bytes) {
  if (bytes.starts_with("\xFF\xFE")) return Encoding::utf16_little;
  if (bytes.starts_with("\xFE\xFF")) return Encoding::utf16_big;
  return bytes.starts_with(utf8_mark) ? Encoding::marked_utf8 : Encoding::utf8;
}

// A path is the standard library's one converter between UTF-8 and UTF-16 that is not deprecated.
std::string decode(std::string_view bytes) {
  const Encoding encoding = encoding_of(bytes);
  if (encoding == Encoding::utf8) return std::string{bytes};
  if (encoding == Encoding::marked_utf8) return std::string{bytes.substr(utf8_mark.size())};
  if (bytes.size() % 2 != 0) malformed("the UTF-16 text ends in the middle of a character");
  const std::string little = swapped_if_big(std::string{bytes.substr(2)}, encoding);
  std::u16string units(little.size() / 2, u'\0');
  std::memcpy(units.data(), little.data(), little.size());
  try {
    return std::filesystem::path{units}.string();
  } catch (const std::filesystem::filesystem_error&) {
    malformed("the UTF-16 text has half of a surrogate pair");
  }
}

std::string encode(std::string_view text, Encoding encoding) {
  if (encoding == Encoding::utf8) return std::string{text};
  std::string marked = concat(utf8_mark, text);
  if (encoding == Encoding::marked_utf8) return marked;
  const std::u16string units = std::filesystem::path{marked}.u16string();
  return swapped_if_big({reinterpret_cast<const char*>(units.data()), units.size() * 2}, encoding);
}

}  // namespace ferry::config
