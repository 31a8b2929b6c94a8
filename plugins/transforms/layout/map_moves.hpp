// Matching a map's rules against a checkpoint's names.
#pragma once

#include "scope.hpp"

namespace ferry::layout {

struct Matched {
  std::vector<Move> moves;
  std::vector<std::string> unmatched;     ///< The tensors that no rule accounts for.
  std::vector<std::string> missing = {};  ///< The names of the rules that move tensors, and found none.
};

/// The first rule that matches a tensor takes it.
Matched match_rules(const Map& map, Direction direction, const Scope& scope, const Weights& weights, Catalog& catalog);

}  // namespace ferry::layout
