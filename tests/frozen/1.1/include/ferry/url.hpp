// Telling URLs from paths, and showing them safely.
#pragma once

#include "ferry/text.hpp"

namespace ferry {

/// "https" for "HTTPS://host/name"; empty for a path.
inline std::string scheme_of(std::string_view path) {
  const std::size_t end = path.find("://");
  if (end == std::string_view::npos) return {};
  std::string scheme = lower_case(path.substr(0, end));
  const bool is_scheme = scheme.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789+-.") == std::string::npos &&
                         !scheme.starts_with('.');
  return is_scheme ? scheme : "";
}

inline bool is_url(std::string_view path) { return !scheme_of(path).empty(); }

/// A URL without its user, password, query and fragment, which may hold secrets. A path stays as it is.
inline std::string without_secrets(std::string_view path) {
  if (!is_url(path)) return std::string{path};
  const std::size_t start = path.find("://") + 3;
  std::string_view rest = path.substr(start);
  const std::string_view authority = rest.substr(0, rest.find_first_of("/?#"));
  const std::size_t colon = authority.rfind(':');
  // What follows a colon and is no port is a password, even if a '/' in it was not escaped.
  const bool is_cut_short = colon != std::string_view::npos &&
                            authority.find_first_of("@[") == std::string_view::npos &&
                            authority.find_first_not_of("0123456789", colon + 1) != std::string_view::npos;
  rest.remove_prefix((is_cut_short ? rest.find('@') : authority.rfind('@')) + 1);
  return concat(path.substr(0, start), rest.substr(0, rest.find_first_of("?#")));
}

}  // namespace ferry
