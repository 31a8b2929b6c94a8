// FP8 weights with one scale beside them: DeepSeek's, FBGEMM's, Mistral's, and ComfyUI's older files.
#include "models/names.hpp"
#include "models/quantised.hpp"
#include "schemes.hpp"

namespace ferry::dequantise {
namespace {

using models::ScaleRole;

std::vector<Part> find_scales(const Component& component, std::string_view weight, ScaleRole role) {
  std::vector<Part> found;
  for (const std::string& name : models::scale_names(weight, role)) {
    if (const auto scale = component.find(name)) found.push_back(*scale);
  }
  return found;
}

BlockRules block_rules(const Component& component) {
  if (const auto given = component.catalog().option("fp8-block")) return {{parse_block_size(*given)}};
  const auto size = block_size_in(member(component.declared(), "weight_block_size"));
  return size ? BlockRules{{*size}, true} : BlockRules{};
}

/// FBGEMM keeps Llama 4's experts as [experts, in, out], and shapes the scale of `down_proj` as if they were not.
bool has_misshapen_expert_scale(const Component& component, const Part& weight, const Part& scale) {
  if (weight.shape.size() != 3 || !weight.name.ends_with("experts.down_proj") ||
      scale.dimensions() != Shape{weight.shape[0], weight.shape[2], 1})
    return false;
  if (component.method().empty() && weight.shape[1] == weight.shape[2])
    refuse("without the config, it is not known along which axis its scale runs");
  return component.method() != "fp8";
}

/// Returns whether the weight has a scale.
bool plan_scaled(Component& component, const Part& weight, const BlockRules& rules) {
  const std::vector<Part> found = find_scales(component, weight.name, ScaleRole::factor);
  std::vector<Part> unusable = find_scales(component, weight.name, ScaleRole::other);
  if (found.size() > 1) unusable.push_back(found[1]);
  if (!found.empty() && found[0].dtype == dtype::i8) unusable.push_back(found[0]);
  if (!unusable.empty()) refuse(concat("it is not known how ", quote(unusable[0].name), " applies to it"));
  if (found.empty()) return false;
  ScaleGrid grid;
  if (has_misshapen_expert_scale(component, weight, found[0])) {
    grid = {{weight.shape[0], 1}, {weight.shape[1], weight.shape[1]}, {weight.shape[2], 1}};
  } else if (weight.byte_size > 0) {
    grid = fit_scale(weight, found[0], rules, component.catalog());
  }
  component.expand(scaled_codes("FP8", std::string{weight.name}, weight, found[0], {}, grid));
  return true;
}

void plan_unscaled(Component& component, const std::vector<Part>& unscaled) {
  std::vector<std::string_view> names;
  names.reserve(unscaled.size());
  for (const Part& weight : unscaled) names.push_back(weight.name);
  const auto choice = component.catalog().option("fp8-unscaled");
  if (!choice && (component.has_expanded() || !component.declared().items.empty())) {
    throw Error(Errc::unsupported, "no scale was found for the FP8 weights " + quote_some(names),
                "open the whole model, since a scale may be in another shard; if they truly have none, pass -o "
                "fp8-unscaled=cast");
  }
  if (!choice) {
    component.catalog().warn(concat("FP8 tensors without scales were not cast: ", quote_some(names),
                                    "; to take their values as they are, pass -o fp8-unscaled=cast"));
  }
  if (choice != "cast") return;
  for (const Part& weight : unscaled) {
    // Taken at face value, codes beside a scale of an unknown name would be hundreds of times too large.
    const std::string_view module = models::module_of(weight.name);
    for (const Part& other : module.empty() ? std::vector<Part>{} : component.neighbours_of(weight)) {
      if (other.name.find("scale", module.size()) != std::string_view::npos && !models::is_activation_scale(other.name))
        refuse(concat("it is not known how ", quote(other.name), " applies to ", quote(weight.name)));
    }
    component.expand(
        {"FP8",
         std::string{weight.name},
         weight.dimensions(),
         {weight.index},
         [index = weight.index](const Decoder& decoder) { return decoder.floats(decoder.stored(index)); }});
  }
}

}  // namespace

void plan_fp8(Component& component) {
  const std::string& format = member(component.declared(), "qformat_weight").text;
  if (component.method() == "mistral" && format != "fp8_e4m3")
    refuse("Mistral's format " + quote(format) + " is not known");
  const BlockRules rules = block_rules(component);
  std::vector<Part> unscaled;
  component.for_each("", [&](const Part& tensor, const std::string& /*name*/) {
    if (models::is_fp8_weight(tensor) && !plan_scaled(component, tensor, rules)) unscaled.push_back(tensor);
  });
  if (!unscaled.empty()) plan_unscaled(component, unscaled);
}

}  // namespace ferry::dequantise
