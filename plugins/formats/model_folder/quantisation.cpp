#include "quantisation.hpp"

#include <array>
#include <set>
#include <unordered_map>

namespace ferry::index {
namespace {

constexpr std::string_view fp8_types = "F8_E4M3 F8_E5M2 F8_E4M3FNUZ F8_E5M2FNUZ";

struct Scheme {
  std::string_view names;   // Values of "quant_method", or of compressed-tensors' "format".
  std::string_view dtypes;  // Its weights have a tensor of one of them.
};

constexpr std::array schemes{Scheme{"fp8 fbgemm_fp8 float-quantized", fp8_types},
                             Scheme{"gptq awq pack-quantized", "I32 I16 I8 U8"},
                             Scheme{"bitsandbytes mxfp4 int-quantized nvfp4-pack-quantized", "U8 I8 F4"}};

bool has_dtype(const Tensors& tensors, std::string_view dtypes) {
  return std::any_of(tensors.begin(), tensors.end(),
                     [dtypes](const HeldTensor& tensor) { return is_one_of(tensor.info().dtype.name, dtypes); });
}

/// A tensor that loaders misread unless they are told of the scheme. FP8 without scales and GGUF's blocks are not such.
std::optional<std::string_view> sign_of_quantisation(const Tensors& tensors) {
  const bool has_fp8 = has_dtype(tensors, fp8_types);
  for (const HeldTensor& tensor : tensors) {
    if (const std::string_view name = tensor.info().name; models::needs_quantisation_config(name, has_fp8)) return name;
  }
  return std::nullopt;
}

/// The name of the scheme that the weights are stored in; null if the config does not say.
const Value* scheme_of(const Value& described) {
  const Value* method = described.find("quant_method");
  if (method == nullptr || method->text != "compressed-tensors") return method;
  const Value* status = described.find("quantization_status");
  return status != nullptr && status->text == "compressed" ? described.find("format") : nullptr;
}

/// Whether each weight is quantised, by the name that it has when it is not.
std::unordered_map<std::string, bool> quantised_weights(const std::vector<models::StoredTensor>& tensors) {
  std::unordered_map<std::string, bool> weights;
  for (const models::StoredTensor& tensor : tensors) {
    if (tensor.shape) weights[models::unpacked_name(tensor.name)] |= !tensor.is_float;
  }
  return weights;
}

}  // namespace

void check_quantised_modules(const config::Config& config, const std::vector<models::StoredTensor>& tensors,
                             const models::Reference& reference, models::Fit& fit) {
  if (reference.is_quantised_anew || models::quantisation_paths(config).empty()) return;
  const auto now = quantised_weights(tensors);
  const auto before = quantised_weights(reference.tensors);
  const models::Lookup in_reference = [&before](std::string_view name) {
    const auto found = before.find(models::unpacked_name(name));
    return found == before.end() ? models::Stored::nothing
           : found->second       ? models::Stored::quantised
                                 : models::Stored::floats;
  };
  bool was_quantised = false;
  std::set<std::string> otherwise;
  std::vector<std::string_view> lost_scales;
  for (const models::StoredTensor& tensor : reference.tensors) {
    const auto weight = models::weight_of_scale(tensor.name, in_reference);
    was_quantised |= weight.has_value();
    const auto found = now.find(models::unpacked_name(weight.value_or(std::string{tensor.name})));
    if (!tensor.shape || found == now.end()) continue;
    if (weight && found->second && !now.contains(std::string{tensor.name})) lost_scales.push_back(tensor.name);
    if (!weight && found->second != before.at(found->first)) otherwise.insert(found->first);
  }
  if (!was_quantised) return;
  if (!otherwise.empty()) {
    fit.faults.push_back(concat("the config came with other weights quantised than these, so loaders would misread ",
                                quote_some(otherwise)));
  } else if (!lost_scales.empty()) {
    fit.faults.push_back(concat("quantised weights lack their scales: ", quote_some(lost_scales)));
  }
}

void check_quantisation(const config::Config& config, const Tensors& tensors, bool has_quantiser_file,
                        models::Fit& fit) {
  const std::vector<config::Path> paths = models::quantisation_paths(config);
  for (const config::Path& path : paths) {
    const Value* name = scheme_of(*config.find(path));
    for (const Scheme& scheme : schemes) {
      if (name == nullptr || !is_one_of(name->text, scheme.names) || has_dtype(tensors, scheme.dtypes)) continue;
      fit.faults.push_back(concat("the config has a ", path.back(), " for ", quote(name->text),
                                  ", but no weight is stored that way, so loaders would misread them"));
      std::string key;
      for (const std::string& word : path) key += key.empty() ? word : '.' + word;
      fit.remedies.push_back(concat("--config ", printable(key), '='));
    }
  }
  const auto sign = has_quantiser_file || !paths.empty() ? std::nullopt : sign_of_quantisation(tensors);
  if (!sign) return;
  fit.faults.push_back(concat("the weights are quantised, as ", quote(*sign), " shows, but the config has no ",
                              models::quantisation_key, ", so loaders would misread them"));
  fit.remedies.emplace_back("--companions with the weights' own folder");
}

}  // namespace ferry::index
