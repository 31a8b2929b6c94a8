#include "name_pattern.hpp"

#include <cctype>

namespace ferry::layout {
namespace {

/// `text` starts after a "$". Takes a name, or whatever is in parentheses.
std::string take_reference(std::string_view& text) {
  std::size_t end = 0;
  if (!text.starts_with('(')) {
    while (end < text.size() && (std::isalnum(static_cast<unsigned char>(text[end])) != 0 || text[end] == '_')) ++end;
    if (end == 0) malformed("'$' must be followed by a name, or by an expression in parentheses");
    std::string name{text.substr(0, end)};
    text.remove_prefix(end);
    return name;
  }
  for (int depth = 0; end == 0 || depth > 0; ++end) {
    if (end == text.size()) malformed("a '$(' is not closed");
    if (text[end] == '(') ++depth;
    if (text[end] == ')') --depth;
  }
  std::string inner{text.substr(1, end - 2)};
  text.remove_prefix(end);
  return inner;
}

}  // namespace

NamePattern::NamePattern(std::string_view text,
                         const std::function<std::optional<std::string>(const std::string&)>& fixed) {
  while (!text.empty()) {
    std::string& literal = segments_.empty() ? start_ : segments_.back().text;
    const char letter = text.front();
    text.remove_prefix(1);
    if (letter == '{' || letter == '}')
      throw Error(Errc::malformed, "a name has braces", "write a placeholder as $name");
    if (letter != '$' && letter != '*') {
      literal += letter;
      continue;
    }
    std::string reference = letter == '*' ? "*" : take_reference(text);
    if (const auto value = letter == '*' ? std::nullopt : fixed(reference)) {
      literal += *value;
      continue;
    }
    if (!segments_.empty() && literal.empty()) malformed("two placeholders have no text between them");
    if (placeholders().contains(reference)) malformed("a name has the placeholder ", quote(reference), " twice");
    segments_.push_back({std::move(reference), {}});
  }
}

std::set<std::string> NamePattern::placeholders() const {
  std::set<std::string> names;
  for (const Segment& segment : segments_) names.insert(segment.placeholder);
  return names;
}

std::optional<Bindings> NamePattern::match(std::string_view name) const {
  if (!name.starts_with(start_) || (!segments_.empty() && !name.ends_with(segments_.back().text))) return std::nullopt;
  Bindings bindings;
  if (!match_from(0, name.substr(start_.size()), bindings)) return std::nullopt;
  return bindings;
}

bool NamePattern::match_from(std::size_t segment, std::string_view rest, Bindings& bindings) const {
  if (segment == segments_.size()) return rest.empty();
  const auto& [placeholder, text] = segments_[segment];
  const bool is_last = segment + 1 == segments_.size();
  if (rest.size() <= text.size() || (is_last && !rest.ends_with(text))) return false;
  for (std::size_t end = is_last ? rest.size() - text.size() : rest.find(text, 1); end != std::string_view::npos;
       end = rest.find(text, end + 1)) {
    const std::string_view value = rest.substr(0, end);
    if (placeholder != "*" && value.find('.') != std::string_view::npos) return false;
    if (match_from(segment + 1, rest.substr(end + text.size()), bindings)) {
      bindings[placeholder] = value;
      return true;
    }
    if (placeholder != "*") return false;
  }
  return false;
}

std::string NamePattern::fill(const Bindings& bindings) const {
  std::string name = start_;
  for (const auto& [placeholder, text] : segments_) {
    const auto bound = bindings.find(placeholder);
    name += bound != bindings.end() ? bound->second : placeholder == "*" ? placeholder : '$' + placeholder;
    name += text;
  }
  return name;
}

}  // namespace ferry::layout
