#include "edit/value_selection.hpp"

#include "ferry/names.hpp"
#include "ferry/plain_values.hpp"
#include "load/tree_limits.hpp"
#include "model/value_filter.hpp"
#include "tree_metadata/packing.hpp"

namespace ferry::core {
namespace {

bool any_glob_matches(const Texts& globs, const std::string& name) {
  return std::any_of(globs.begin(), globs.end(), [&name](const std::string& glob) { return matches_glob(name, glob); });
}

/// Gives the values that a glob matches one fate, and the others another. Returns whether any matched.
bool filter_by_globs(Value& tree, const Texts& globs, ValueFate if_matched, ValueFate otherwise) {
  bool has_matched = false;
  filter_values(tree, [&](const std::string& name, const Value& value) {
    if (!any_glob_matches(globs, name)) return has_named_parts(value) ? ValueFate::judge_parts : otherwise;
    has_matched = true;
    return if_matched;
  });
  return has_matched;
}

void select_values(Value& tree, const Naming& naming) {
  if (!naming.includes.empty()) filter_by_globs(tree, naming.includes, ValueFate::keep, ValueFate::drop);
  if (!naming.excludes.empty()) filter_by_globs(tree, naming.excludes, ValueFate::drop, ValueFate::keep);
}

}  // namespace

bool matches_a_value(const Checkpoint& checkpoint, const std::string& glob) {
  const auto is_meant = [&glob](const std::string& name) { return matches_glob(name, glob) || is_under(glob, name); };
  bool matches = std::any_of(checkpoint.withheld_values.begin(), checkpoint.withheld_values.end(), is_meant);
  const auto search = [&](Value& tree) {
    check_tree(tree, checkpoint.context().limits);
    matches = matches || filter_by_globs(tree, {glob}, ValueFate::keep, ValueFate::keep);
  };
  Value tree = checkpoint.tree();
  search(tree);
  edit_trees_of_parts(*checkpoint.without_tensors(), search);
  return matches;
}

Value tree_of_selected_values(const Checkpoint& checkpoint, const Naming& naming) {
  Value tree = checkpoint.tree();
  select_values(tree, naming);
  return tree;
}

void select_values_in_metadata(Checkpoint& checkpoint, const Naming& naming) {
  if (naming.includes.empty() && naming.excludes.empty()) return;
  edit_trees_of_parts(checkpoint, [&](Value& tree) {
    check_tree(tree, checkpoint.context().limits);
    select_values(tree, naming);
  });
  std::erase_if(checkpoint.withheld_values, [&naming](const std::string& name) {
    const bool is_included = naming.includes.empty() || any_glob_matches(naming.includes, name);
    return !is_included || any_glob_matches(naming.excludes, name);
  });
}

}  // namespace ferry::core
