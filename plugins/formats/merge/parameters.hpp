// The values under a recipe's `parameters`, with their filters and gradients.
#pragma once

#include "ferry/merge_method.h"
#include "ferry/session.hpp"
#include "yaml/document.hpp"

namespace ferry::merge {

class InputModel;

/// One value, or a gradient, for the tensors whose names contain the filter.
struct Choice {
  std::string filter;  ///< Empty for all tensors.
  std::size_t line;
  std::vector<double> points;
  bool is_switch;  ///< They were written as true or false.
  mutable bool has_matched = false;
};

struct Setting {
  std::string name;
  std::vector<Choice> choices;
};

/// A filter matches a tensor if it is part of its stored name, or of the name that the loaded model has for it.
struct FilteredName {
  std::string_view stored;
  const InputModel& model;

  bool has(std::string_view filter) const;
};

/// What one level of a recipe sets.
class Parameters {
 public:
  Parameters() = default;
  /// `node` may be null. Fails for a parameter that no method has. `is_of_model` is for the level of a single model.
  Parameters(const yaml::Node* node, const ferry_merge_method& method, bool is_of_model, const Session& session);

  /// `position` runs from 0 at a slice's first layer to 1 at its last.
  std::optional<double> find(const ferry_merge_parameter& parameter, const FilteredName& tensor, double position) const;

  /// Call it once every tensor has been looked up.
  void warn_of_idle_filters(const Session& session) const;

 private:
  std::vector<Setting> settings_;
};

}  // namespace ferry::merge
