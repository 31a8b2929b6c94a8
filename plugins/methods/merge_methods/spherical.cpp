// The methods that go by angles: slerp and its kin, the Karcher mean, and Model Stock.
#include "by_angles.hpp"

namespace ferry::methods {
namespace {

using Weights = std::vector<double>;

/// Along the great circle, from the first vector at 0 to the second at 1.
Weights along_arc(double angle, double t) {
  return {std::sin((1 - t) * angle) / std::sin(angle), std::sin(t * angle) / std::sin(angle)};
}

Source slerp(const MergeInput& input, Catalog& catalog) {
  const double t = input.value("t");
  if (t == 0) return input.base->source();
  if (t == 1) return input.models[0].source();
  const auto choose = [t](const DotProducts& dots) {
    constexpr double least_norm = 1e-8;
    constexpr double nearly_parallel = 0.9995;
    const auto length = [&dots](std::size_t one) { return dots.norm(one) > least_norm ? dots.norm(one) : 1; };
    const double cosine = dots(0, 1) / (length(0) * length(1));
    return std::abs(cosine) > nearly_parallel ? Weights{1 - t, t} : along_arc(std::acos(cosine), t);
  };
  return merge_by_angles(with_base_as_model(input), Vectors::whole_tensors, choose, catalog);
}

Source nuslerp(const MergeInput& input, Catalog& catalog) {
  constexpr double least_sum = 1e-6;
  const Weights weights = weights_of(input);
  const double t = std::abs(weights[0] + weights[1]) < least_sum ? 0.5 : weights[1] / (weights[0] + weights[1]);
  const auto choose = [t](const DotProducts& dots) {
    constexpr double least_norm = 1e-7;
    constexpr double least_sine = 1e-7;
    const double lengths = std::max(dots.norm(0), least_norm) * std::max(dots.norm(1), least_norm);
    const double angle = std::acos(std::clamp(dots(0, 1) / lengths, -1.0, 1.0));
    return std::sin(angle) < least_sine ? Weights{1 - t, t} : along_arc(angle, t);
  };
  // mergekit's "row wise" takes the first axis.
  const Vectors vectors = input.value("nuslerp_flatten") != 0    ? Vectors::whole_tensors
                          : input.value("nuslerp_row_wise") != 0 ? Vectors::columns
                                                                 : Vectors::rows;
  return merge_by_angles(input, vectors, choose, catalog);
}

/// The length of the sum of the vectors with these weights.
double norm_of(const Weights& weights, const DotProducts& dots) {
  double square = 0;
  for (std::size_t one = 0; one < dots.count; ++one) {
    for (std::size_t other = 0; other < dots.count; ++other) square += weights[one] * weights[other] * dots(one, other);
  }
  return std::sqrt(std::max(square, 0.0));
}

Source multislerp(const MergeInput& input, Catalog& catalog) {
  if (input.models.size() == 1) return input.models[0].source();
  const Weights given = input.value("normalize_weights") != 0 ? normalised(weights_of(input)) : weights_of(input);
  const auto choose = [given, eps = input.value("eps")](const DotProducts& dots) {
    Weights weights = given;
    double length = 0;
    for (std::size_t model = 0; model < dots.count; ++model) {
      length += given[model] * dots.norm(model);
      weights[model] /= dots.norm(model) + eps;
    }
    const double norm = norm_of(weights, dots);
    // Tensors that no model has changed are all zeros here, and have no direction to find.
    if (norm < eps && dots.count > 2 && length != 0)
      refuse_parameters("the models' directions cancel out", "change a weight");
    if (norm < eps) return Weights{given};
    for (double& weight : weights) weight *= length / norm;
    return weights;
  };
  return merge_by_angles(input, Vectors::whole_tensors, choose, catalog);
}

/// The point on the sphere that is nearest to all. It is a weighted sum of the vectors, so each step needs only their
/// dot products.
Weights karcher_weights(const DotProducts& dots, int most_steps, double tolerance) {
  const std::size_t count = dots.count;
  Weights units(count);  // Each is the weight that gives that vector the length 1, or 0 to leave it out.
  double mean_norm = 0;
  for (std::size_t model = 0; model < count; ++model) {
    if (dots.norm(model) >= tolerance) units[model] = 1 / dots.norm(model);
    mean_norm += units[model] == 0 ? 0 : dots.norm(model) / double(count);
  }
  const auto used = double(count - std::size_t(std::count(units.begin(), units.end(), 0.0)));
  if (used == 0) return units;
  Weights point = units;
  if (const double norm = norm_of(point, dots); norm / used >= tolerance) {
    for (double& weight : point) weight /= norm;
  } else {
    std::fill(std::find_if(point.begin(), point.end(), [](double weight) { return weight != 0; }) + 1, point.end(),
              0.0);
  }
  for (int step = 0; step < most_steps; ++step) {
    Weights tangent(count);
    for (std::size_t model = 0; model < count; ++model) {
      double cosine = 0;
      for (std::size_t other = 0; other < count; ++other) cosine += point[other] * units[model] * dots(model, other);
      const double angle = std::acos(std::clamp(cosine, -1.0, 1.0));
      if (units[model] == 0 || angle < tolerance) continue;
      const double factor = angle / std::sin(angle) / used;
      tangent[model] += factor * units[model];
      for (std::size_t other = 0; other < count; ++other) tangent[other] -= factor * cosine * point[other];
    }
    const double norm = norm_of(tangent, dots);
    if (norm < tolerance) break;
    for (std::size_t model = 0; model < count; ++model)
      point[model] = std::cos(norm) * point[model] + std::sin(norm) * tangent[model] / norm;
  }
  for (double& weight : point) weight *= mean_norm;
  return point;
}

Source karcher(const MergeInput& input, Catalog& catalog) {
  if (input.models.size() == 1) return input.models[0].source();
  constexpr double most_steps = 10'000;
  const auto steps = int(std::clamp(input.value("max_iter"), 0.0, most_steps));
  const double tolerance = input.value("tol");
  if (tolerance <= 0) refuse_parameters("'tol' must be above 0");
  return merge_by_angles(
      input, Vectors::whole_tensors, [=](const DotProducts& dots) { return karcher_weights(dots, steps, tolerance); },
      catalog);
}

Source model_stock(const MergeInput& input, Catalog& catalog) {
  const auto choose = [](const DotProducts& dots) {
    constexpr double least = 1e-6;
    const auto count = double(dots.count);
    double cosine = 0;
    for (std::size_t one = 0; one < dots.count; ++one) {
      for (std::size_t other = 0; other < one; ++other)
        cosine += std::clamp(dots(one, other) / std::max(dots.norm(one) * dots.norm(other), least), -1.0, 1.0);
    }
    cosine /= count * (count - 1) / 2;
    const double divisor = 1 + (count - 1) * cosine;
    return Weights(dots.count, std::abs(divisor) < least ? 0 : cosine / divisor);
  };
  return merge_by_angles(input, input.value("filter_wise") != 0 ? Vectors::rows : Vectors::whole_tensors, choose,
                         catalog);
}

}  // namespace

void add_spherical_methods(Plugin& plugin) {
  add_method(plugin, "slerp", "Spherical interpolation from the base to one model",
             {FERRY_BASE_REQUIRED, {{"t", 0, FERRY_PARAMETER_REQUIRED}}, 1, 1}, slerp);
  add_method(
      plugin, "nuslerp", "Spherical interpolation of two models, or of their differences from a base",
      {FERRY_BASE_OPTIONAL,
       {weight_parameter, switch_parameter("nuslerp_flatten", true), switch_parameter("nuslerp_row_wise", false)},
       2,
       2},
      nuslerp);
  add_method(plugin, "multislerp", "A weighted mean of directions and of lengths",
             {FERRY_BASE_OPTIONAL, {weight_parameter, switch_parameter("normalize_weights", true), {"eps", 1e-8, 0}}},
             multislerp);
  add_method(plugin, "karcher", "The mean on the sphere", {.parameters = {{"max_iter", 10, 0}, {"tol", 1e-5, 0}}},
             karcher);
  add_method(plugin, "model_stock", "The mean difference from the base, weighed by how far the models agree",
             {FERRY_BASE_REQUIRED, {switch_parameter("filter_wise", false)}, 2}, model_stock);
}

}  // namespace ferry::methods
