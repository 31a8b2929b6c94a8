// The regular expressions of transformers, matched by RE2 in linear time.
#pragma once

#include <memory>
#include <optional>
#include <string>

namespace ferry::models {

/// Safe from many threads.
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
  class Compiled;
  struct OnDemand;

  // Compiling a class's patterns takes longer than all else that is done with the class, and most match no name. So
  // one is compiled only when a text has this word, which every match contains.
  std::string required_word_;
  std::shared_ptr<OnDemand> on_demand_;
};

}  // namespace ferry::models
