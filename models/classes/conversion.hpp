// The rules by which transformers renames, fuses and splits tensors as it loads them.
#pragma once

#include "classes/pattern.hpp"
#include "ferry/value.hpp"

namespace ferry::models {

/// What becomes of one stored tensor.
struct Loaded {
  std::vector<std::string> names;   ///< Several if it is split.
  bool is_converted = false;        ///< It is fused, split or reshaped, and so has another shape once loaded.
  std::size_t stacked_per_row = 0;  ///< If experts are stacked, how many stored tensors each of them has.
  bool gained_prefix = false;       ///< It was stored without the class's base prefix.
};

class Conversion {
 public:
  /// `rules` is a "conversion:" entry of the table. Those of a part apply only to the names that start with one of
  /// its `scopes`; the whole model's have the scope "".
  void add(const Value& rules, const std::vector<std::string>& scopes);

  /// False if some rule has code of its own, which is not imitated here.
  bool is_exact() const { return is_exact_; }

  /// Every renaming in turn, and then the first converter that matches.
  Loaded apply(std::string_view stored_name) const;

 private:
  struct Rule {
    std::vector<std::string> scopes;
    std::vector<Pattern> sources;
    std::vector<std::string> targets;
    bool stacks = false;

    /// One name for each target; none if the rule does not match.
    std::vector<std::string> rename(std::string_view name) const;
  };

  std::vector<Rule> renamings_;
  std::vector<Rule> converters_;
  bool is_exact_ = true;
};

}  // namespace ferry::models
