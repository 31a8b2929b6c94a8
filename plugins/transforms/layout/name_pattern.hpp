// Tensor names with placeholders: "$layer" stands for text without a dot, and "*" for any text.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "expression.hpp"

namespace ferry::layout {

/// What each placeholder stood for. That of "*" is called "*".
using Bindings = std::map<std::string, std::string>;

class NamePattern {
 public:
  /// `fixed(text)` gives the value of a "$name" or "$(expression)" that is no placeholder, and otherwise nothing.
  NamePattern(std::string_view text, const std::function<std::optional<std::string>(const std::string&)>& fixed);

  std::set<std::string> placeholders() const;
  /// A placeholder ends where the text that follows it is first found.
  std::optional<Bindings> match(std::string_view name) const;
  /// Placeholders that are not bound stay as they are.
  std::string fill(const Bindings& bindings) const;

 private:
  /// A placeholder, and the text up to the next.
  struct Segment {
    std::string placeholder;
    std::string text;
  };

  bool match_from(std::size_t segment, std::string_view rest, Bindings& bindings) const;

  std::string start_;
  std::vector<Segment> segments_;
};

}  // namespace ferry::layout
