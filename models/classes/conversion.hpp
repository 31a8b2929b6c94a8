// The rules by which transformers renames, fuses and splits tensors as it loads them.
#pragma once

#include "classes/pattern.hpp"
#include "models/loading.hpp"

namespace ferry::models {

class Conversion {
 public:
  /// `rules` is a "conversion:" entry of the table. Those of a part apply only to the names that start with one of
  /// its `scopes`; the whole model's have the scope "".
  void add(const Value& rules, const std::vector<std::string>& scopes);

  /// False if some rule has code of its own, which is not imitated here.
  bool is_exact() const { return is_exact_; }

  /// Every renaming in turn, and then the first converter that matches.
  Loaded apply(std::string_view stored_name) const;

  /// The names that saving gives a loaded one: the first converter that matches, and then the renamings, all backwards.
  std::vector<std::string> revert(std::string_view loaded_name) const;
  bool changes_on_saving() const { return changes_on_saving_; }

 private:
  struct Renamed {
    std::vector<std::string> names;  ///< One for each target; none if the rule does not match.
    std::size_t source = 0;
    std::optional<std::uint64_t> number = {};
  };

  /// A rule in one direction.
  struct Way {
    explicit Way(const Value& given);

    Renamed rename(std::string_view name, const std::vector<std::string>& scopes) const;

    std::vector<std::string> source_texts;
    std::vector<Pattern> sources;
    std::vector<std::string> targets;
  };

  struct Rule {
    std::vector<std::string> scopes;
    Way loading;
    Way saving;  ///< It has no sources if saving skips the rule.
    Value operations;
  };

  std::vector<Rule> renamings_;
  std::vector<Rule> converters_;
  bool changes_on_saving_ = false;
  bool is_exact_ = true;
};

}  // namespace ferry::models
