// Text files as editors and shells on Windows save them.
#pragma once

#include <string>
#include <string_view>

namespace ferry::config {

/// All but the first start with a byte order mark.
enum class Encoding { utf8, marked_utf8, utf16_little, utf16_big };

Encoding encoding_of(std::string_view bytes);

/// UTF-8 without a byte order mark.
std::string decode(std::string_view bytes);
std::string encode(std::string_view text, Encoding encoding);

}  // namespace ferry::config
