#include "linear.hpp"

#include <cmath>
#include <numeric>

namespace ferry::methods {
namespace {

constexpr double least_weight_sum = 1e-8;

Source merge_linearly(const MergeInput& input, Catalog& catalog) {
  return computed<WeightedSum>(catalog, input,
                               input.value("normalize") != 0 ? normalised(weights_of(input)) : weights_of(input));
}

Source pass_through(const MergeInput& input, Catalog& catalog) {
  const double factor = input.value("scale");
  return factor == 1 ? input.models[0].source() : computed<WeightedSum>(catalog, input, std::vector{factor});
}

Source add_task_vectors(const MergeInput& input, Catalog& catalog) {
  std::vector<double> weights = weights_of(input);
  const double factor = input.value("lambda") / (input.value("normalize") != 0 ? divisor_of(weights) : 1);
  for (double& weight : weights) weight *= factor;
  return computed<WeightedSum>(catalog, input, std::move(weights));
}

/// A + alpha * (B - C).
class AddedDifference final : public Merged {
 public:
  using Merged::Merged;

  TileSizes sizes() const override { return {.scratch_bytes = 2 * sizeof(float)}; }
  void compute(const Tile& tile, std::span<std::byte> out, std::span<std::byte> scratch) const override {
    const Strips strips{as_span<float>(scratch), 2, tile.count};
    const std::vector<Floats>& models = input().models;
    kernels().add_difference(models[0].read(tile.first, as_span<float>(out)).data(),
                             models[1].read(tile.first, strips[0]).data(), models[2].read(tile.first, strips[1]).data(),
                             tile.count, float(input().value("alpha")));
  }
};

}  // namespace

TileSizes WeightedSum::sizes() const {
  return {.scratch_bytes = is_bf16() ? input().as_bf16.size() * sizeof(std::uint16_t) : 2 * sizeof(float)};
}

void WeightedSum::compute(const Tile& tile, std::span<std::byte> out, std::span<std::byte> scratch) const {
  const std::span<float> sums = as_span<float>(out);
  if (is_bf16()) {
    const std::vector<float> weights{weights_.begin(), weights_.end()};
    return kernels().weigh_bf16(sums.data(), read_bf16(tile.first, tile.count, scratch), input().base.has_value(),
                                weights.data());
  }
  const Strips strips{as_span<float>(scratch), 2, tile.count};
  const std::vector<Floats>& models = input().models;
  if (input().base) {
    const std::span<const float> base = input().base->read(tile.first, strips[1]);
    std::copy(base.begin(), base.end(), sums.begin());
    for (std::size_t model = 0; model < models.size(); ++model) {
      kernels().add_difference(sums.data(), models[model].read(tile.first, strips[0]).data(), base.data(), tile.count,
                               float(weights_[model]));
    }
    return;
  }
  kernels().scale(models[0].read(tile.first, sums).data(), tile.count, float(weights_[0]));
  for (std::size_t model = 1; model < models.size(); ++model)
    kernels().add_scaled(sums.data(), models[model].read(tile.first, strips[0]).data(), tile.count,
                         float(weights_[model]));
}

bool WeightedSum::compute_bf16(const Tile& tile, std::span<std::byte> out, std::span<std::byte> scratch) const {
  const std::vector<float> weights{weights_.begin(), weights_.end()};
  // The sums replace the first input, whose memory is in the processor's cache by then.
  return kernels().weigh_and_round_bf16(as_span<std::uint16_t>(out).data(), read_bf16(tile.first, out, scratch),
                                        input().base.has_value(), weights.data());
}

std::vector<double> weights_of(const MergeInput& input) {
  std::vector<double> weights(input.models.size());
  for (std::size_t model = 0; model < weights.size(); ++model) weights[model] = input.value("weight", model);
  return weights;
}

std::vector<double> normalised(std::vector<double> weights) {
  const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
  if (std::abs(sum) < least_weight_sum)
    refuse_parameters("its weights sum to zero, so they cannot be normalised",
                      "change a weight, or turn normalising off");
  for (double& weight : weights) weight /= sum;
  return weights;
}

double divisor_of(const std::vector<double>& weights) {
  const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
  return std::abs(sum) < least_weight_sum ? 1 : sum;
}

MergeInput with_base_as_model(MergeInput input) {
  // Each parameter has a value for each model, so the base gets one too.
  for (std::size_t parameter = input.parameters.size(); parameter-- > 0;) {
    const auto first = input.values.begin() + std::ptrdiff_t(parameter * input.models.size());
    input.values.insert(first, double{*first});
  }
  input.models.insert(input.models.begin(), *std::exchange(input.base, std::nullopt));
  return input;
}

void add_linear_methods(Plugin& plugin) {
  add_method(plugin, "linear", "A weighted average",
             {.parameters = {weight_parameter, switch_parameter("normalize", true)}}, merge_linearly);
  add_method(plugin, "passthrough", "One model's layers as they are, for stacking them anew",
             {.parameters = {{"scale", 1, FERRY_PARAMETER_PER_MODEL}}, .most_models = 1}, pass_through);
  add_method(plugin, "task_arithmetic", "The base plus each model's weighted difference from it",
             {FERRY_BASE_REQUIRED, {weight_parameter, {"lambda", 1, 0}, switch_parameter("normalize", false)}},
             add_task_vectors);
  add_method(plugin, "add_difference", "A + alpha * (B - C), as for diffusion models",
             {.parameters = {{"alpha", 1, 0}}, .least_models = 3, .most_models = 3},
             [](const MergeInput& input, Catalog& catalog) { return computed<AddedDifference>(catalog, input); });
}

}  // namespace ferry::methods
