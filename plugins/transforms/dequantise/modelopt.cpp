// NVIDIA's Model Optimizer: FP8 and NVFP4.
#include "models/files.hpp"
#include "models/quantised.hpp"
#include "schemes.hpp"

namespace ferry::dequantise {
namespace {

void require_known_algorithm(const Value& settings) {
  constexpr std::array known{"fp8", "fp8_per_channel_per_token", "fp8_pb_wo", "nvfp4", "w4a16_nvfp4", ""};
  const std::string& algorithm = member(settings, "quant_algo").text;
  if (!models::is_among(lower_case(algorithm), known)) refuse("the quant_algo " + quote(algorithm) + " is not known");
}

/// Scales for blocks have four axes: [rows / 128, 1, columns / 128, 1].
ScaleGrid grid_for(const Part& weight, const Part& scale, const Session& session) {
  constexpr std::uint64_t block = 128;
  if (weight.shape.size() != 2 || scale.shape.size() != 4)
    return fit_scale(weight, scale, {.may_guess = false}, session);
  require_form(scale, {runs_of(block, weight.shape[0]), 1, runs_of(block, weight.shape[1]), 1});
  return {{weight.shape[0], block}, {weight.shape[1], block}};
}

}  // namespace

void plan_modelopt(Component& component) {
  // A newer config has what an older one has in a file of its own.
  const Value& outer = component.declared();
  const Value& settings = outer.find("quantization") != nullptr ? member(outer, "quantization") : outer;
  const Value& layers = member(settings, "quantized_layers");
  if (layers.items.empty()) require_known_algorithm(settings);
  for (std::size_t at = 0; layers.is(Value::Kind::dict) && at < layers.entry_count(); ++at)
    require_known_algorithm(layers.value_at(at));

  component.for_each("", [&](const Part& weight, const std::string& name) {
    if (models::is_fp8_weight(weight) && weight.byte_size > 0) {
      const Part scale = component.require(name + "_scale");
      component.expand(
          scaled_codes("ModelOpt FP8", name, weight, scale, {}, grid_for(weight, scale, component.catalog())));
    } else if (weight.dtype == dtype::u8 && name.ends_with("weight")) {
      component.expand(nvfp4("ModelOpt NVFP4", name,
                             {weight, component.require(name + "_scale"), component.require(name + "_scale_2")}));
    }
  });
}

}  // namespace ferry::dequantise
