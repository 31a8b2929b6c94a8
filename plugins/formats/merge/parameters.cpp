#include "parameters.hpp"

#include <cmath>

#include "ferry/spelling.hpp"
#include "inputs.hpp"
#include "models/files.hpp"
#include "models/names.hpp"

namespace ferry::merge {
namespace {

// Published recipes often keep these from another method. They are no slips of the fingers, so they are let pass.
constexpr auto parameters_of_mergekit = std::to_array<std::string_view>(
    {"weight", "density", "gamma", "epsilon", "scale", "t", "lambda", "normalize", "rescale", "normalize_weights",
     "eps", "nuslerp_flatten", "nuslerp_row_wise", "max_iter", "tol", "filter_wise", "r", "alpha", "select_topk"});
// In mergekit the first only saves memory, and the second is no longer read.
constexpr std::array without_effect{"int8_mask", "embed_slerp"};

void add_point(const yaml::Node& node, Choice& choice) {
  const std::string text = lower_case(node.as_text("a value"));
  const bool is_true = models::is_among(text, std::array{"true", "yes", "on"});
  if (is_true || models::is_among(text, std::array{"false", "no", "off"})) {
    choice.is_switch = true;
    return choice.points.push_back(is_true ? 1 : 0);
  }
  const auto number = parse_number<double>(std::string_view{text}.substr(text.starts_with('+') ? 1 : 0));
  if (!number || !std::isfinite(*number))
    node.fail(quote(node.text) + " is not a number", "write it like 0.5, or as a gradient like [0, 0.5, 1]");
  choice.points.push_back(*number);
}

Choice choice_of(const yaml::Node& value, std::string filter, std::size_t line) {
  Choice choice{filter == "*" ? "" : std::move(filter), line, {}, false};
  for (const yaml::Node& point : value.as_list()) add_point(point, choice);
  if (choice.points.empty()) value.fail("the value is empty");
  return choice;
}

std::vector<Choice> choices_of(const yaml::Node& node) {
  const auto is_mapping = [](const yaml::Node& item) { return item.kind == yaml::Node::Kind::mapping; };
  const std::span<const yaml::Node> items = node.as_list();
  if (std::none_of(items.begin(), items.end(), is_mapping)) return {choice_of(node, "", node.line)};
  std::vector<Choice> choices;
  for (const yaml::Node& item : items) {
    const yaml::Node* value = item.with_keys("a filtered value", {"filter", "value"}).find("value");
    if (value == nullptr) item.fail("a filter needs a 'value'");
    const yaml::Node* filter = item.find("filter");
    const bool is_for_all = filter == nullptr || filter->kind == yaml::Node::Kind::nothing;
    choices.push_back(choice_of(*value, is_for_all ? "" : filter->as_text("a filter"), item.line));
  }
  return choices;
}

/// Its points are evenly spaced. A switch cannot lie between two of them.
double value_at(const Choice& choice, double position, bool is_switch) {
  const double place = position * double(choice.points.size() - 1);
  const auto before = std::size_t(place);
  if (is_switch || choice.is_switch || before + 1 == choice.points.size()) return choice.points[before];
  return std::lerp(choice.points[before], choice.points[before + 1], place - double(before));
}

}  // namespace

bool FilteredName::has(std::string_view filter) const {
  if (stored.find(filter) != std::string_view::npos) return true;
  const std::string plain = models::without_training_wrappers(stored);
  const std::string loaded = model.facts().loaded_name(plain);
  if (!model.facts().is_converted(plain)) return loaded.find(filter) != std::string::npos;
  // Where the stored names can tell fused tensors apart, "up_proj" must not match a gate by way of "gate_up_proj".
  const std::size_t length = model.has_key_with(filter) ? loaded.rfind('.') + 1 : loaded.size();
  return std::string_view{loaded}.substr(0, length).find(filter) != std::string_view::npos;
}

Parameters::Parameters(const yaml::Node* node, const ferry_merge_method& method, bool is_of_model,
                       const Session& session) {
  if (node == nullptr || node->kind == yaml::Node::Kind::nothing) return;
  const std::span declared{method.parameters, method.parameter_count};
  for (const yaml::Node& key : node->as_mapping("'parameters'").keys) {
    const auto own =
        std::find_if(declared.begin(), declared.end(), [&key](const auto& one) { return one.name == key.text; });
    if (own != declared.end()) {
      if (is_of_model && (own->flags & FERRY_PARAMETER_PER_MODEL) == 0) {
        key.fail(concat(quote(key.text), " is for the whole merge, and would have no effect under one model"),
                 "move it to the 'parameters' of the slice or of the recipe");
      }
      settings_.push_back({key.text, choices_of(*node->find(key.text))});
    } else if (models::is_among(key.text, parameters_of_mergekit)) {
      session.warn(concat("the parameter ", quote(key.text), " has no effect with this method"));
    } else if (!models::is_among(key.text, without_effect)) {
      std::vector<std::string> names;
      for (const ferry_merge_parameter& one : declared) names.emplace_back(one.name);
      key.fail(concat("this method has no parameter ", quote(key.text)), choice_hint(key.text, names));
    }
  }
}

std::optional<double> Parameters::find(const ferry_merge_parameter& parameter, const FilteredName& tensor,
                                       double position) const {
  std::optional<double> found;
  for (const Setting& setting : settings_) {
    if (setting.name != parameter.name) continue;
    for (const Choice& choice : setting.choices) {
      if (!tensor.has(choice.filter)) continue;
      choice.has_matched = true;
      if (!found) found = value_at(choice, position, (parameter.flags & FERRY_PARAMETER_SWITCH) != 0);
    }
  }
  return found;
}

void Parameters::warn_of_idle_filters(const Session& session) const {
  for (const Setting& setting : settings_) {
    for (const Choice& choice : setting.choices) {
      if (choice.has_matched || choice.filter.empty()) continue;
      session.warn(concat("line ", choice.line, ": the filter ", quote(choice.filter), " of ", quote(setting.name),
                          " matches no tensor; a filter is a plain part of a name, and no pattern"));
    }
  }
}

}  // namespace ferry::merge
