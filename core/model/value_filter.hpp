// Taking plain values out of a tree.
#pragma once

#include <functional>

#include "ferry/value.hpp"

namespace ferry::core {

enum class ValueFate {
  keep,
  drop,
  blank,        ///< It becomes null, and keeps its key.
  judge_parts,  ///< Only for a value with named parts. It goes if they all do.
};

using ValueJudge = std::function<ValueFate(const std::string& name, const Value& value)>;

/// Asks `judge` about each outermost part of the tree that holds no tensor. A value that is dropped from a list leaves
/// null, so that later items keep their names.
void filter_values(Value& tree, const ValueJudge& judge);

}  // namespace ferry::core
