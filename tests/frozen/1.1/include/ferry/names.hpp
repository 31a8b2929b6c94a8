// The names of tensors and of shards.
#pragma once

#include <charconv>

#include "ferry/text.hpp"

namespace ferry {

/// Whether a dotted name lies below a dotted path: "a.b.c" does below "a.b", and neither "a.b" nor "a.bc" does.
inline bool is_under(std::string_view name, std::string_view path) {
  return name.size() > path.size() && name.starts_with(path) && name[path.size()] == '.';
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

/// By its name: "model-00001-of-00003.safetensors" is, and "model-00001-of-00001.safetensors" is not.
inline bool is_one_shard_of_many(std::string_view file_name) {
  const std::size_t of = file_name.rfind("-of-");
  if (of == std::string_view::npos || of == 0 || file_name[of - 1] < '0' || file_name[of - 1] > '9') return false;
  std::uint64_t count = 0;
  std::from_chars(file_name.data() + of + 4, file_name.data() + file_name.size(), count);
  return count > 1;
}

}  // namespace ferry
