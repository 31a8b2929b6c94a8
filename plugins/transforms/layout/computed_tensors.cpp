#include "computed_tensors.hpp"

#include <cmath>

namespace ferry::layout {
namespace {

/// Other programs work the same formula out in F32.
constexpr float computed_tolerance = 1e-4F;

std::vector<float> values_for(const ComputedTensor& tensor, const Scope& scope) {
  std::vector<float> values;
  for (const LoopScope& turn : scope.turns_of(tensor.loop)) {
    const Value value = Expression{concat("float(", tensor.value.text(), ')')}.evaluate_known(turn);
    if (!std::isfinite(values.emplace_back(float(value.as_real())))) malformed("the config makes it infinite");
  }
  if (values.empty()) malformed("the config makes it empty");
  return values;
}

}  // namespace

std::map<std::string, std::vector<float>> compute_tensors(const Map& map, const Scope& scope) {
  std::map<std::string, std::vector<float>> made;
  for (const ComputedTensor& tensor : map.computed) {
    if (!tensor.condition || is_true(tensor.condition->evaluate(scope)))
      made[tensor.name] = within_tensor(tensor.name, [&] { return values_for(tensor, scope); });
  }
  return made;
}

void take_computed_tensors(const Map& map, const Scope& scope, Weights& weights) {
  std::map<std::string, std::vector<float>> expected = compute_tensors(map, scope);
  const auto is_close = [](float one, float other) {
    return std::abs(one - other) <= computed_tolerance * std::abs(other);
  };
  for (const ComputedTensor& tensor : map.computed) {
    const bool is_there = weights.contains(tensor.name);
    if (!std::ranges::equal(is_there ? weights.values(tensor.name) : std::vector<float>{}, expected[tensor.name],
                            is_close)) {
      throw Error(Errc::unsupported,
                  is_there ? concat("the settings that ", quote(tensor.name), " was computed from are not known")
                           : concat("the config calls for ", quote(tensor.name), ", which is missing"),
                  "name a folder with this very model's config with --companions");
    }
    if (is_there) weights.remove(tensor.name);
  }
}

}  // namespace ferry::layout
