// The regular expressions of transformers, matched by RE2 in linear time.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace re2 {
class RE2;
}

namespace ferry::models {

/// RE2 has no lookahead or lookbehind. Each becomes an empty group here, and is tested where that group matched.
class Pattern {
 public:
  struct Match {
    std::string_view whole;
    std::string_view first_group;
  };

  explicit Pattern(std::string_view python_syntax);

  /// The leftmost match, as Python's re.search finds it.
  std::optional<Match> search(std::string_view text) const;

 private:
  struct Lookaround {
    std::size_t group;
    bool is_behind;
    bool is_negative;
    std::shared_ptr<const re2::RE2> expression;

    bool holds(std::string_view text, std::size_t at) const;
  };

  std::shared_ptr<const re2::RE2> expression_;
  std::vector<Lookaround> lookarounds_;
  std::size_t group_count_ = 0;
  std::size_t first_group_ = 0;  ///< The first that is no lookaround; 0 if there is none.
};

}  // namespace ferry::models
