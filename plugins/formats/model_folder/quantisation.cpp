#include "quantisation.hpp"

#include <array>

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

/// One that a loader ignores unless it is told of the scheme. FP8 without scales and GGUF's blocks need no telling.
std::optional<std::string_view> telling_tensor(const Tensors& tensors) {
  const bool has_fp8 = has_dtype(tensors, fp8_types);
  for (const HeldTensor& tensor : tensors) {
    const std::string_view name = tensor.info().name;
    const std::string_view last = name.substr(name.rfind('.') + 1);
    if (last == "qweight" || last == "weight_packed" || last.starts_with("bitsandbytes__") ||
        (has_fp8 && is_one_of(last, "weight_scale weight_scale_inv scale_weight")))
      return name;
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> quantisation_fault(const config::Config& settings, std::string_view config_path,
                                              const Tensors& tensors, bool is_described_apart) {
  bool is_described = is_described_apart;
  for (const char* key : {quantisation_key, "compression_config", "quantization"}) {
    for (const config::Path& path : settings.paths_to(key)) {
      const Value& described = *settings.find(path);
      if (!described.is(Value::Kind::dict)) continue;
      is_described = true;
      const Value* method = described.find("quant_method");
      if (method != nullptr && method->text == "compressed-tensors") {
        const Value* status = described.find("quantization_status");
        method = status != nullptr && status->text == "compressed" ? described.find("format") : nullptr;
      }
      for (const Scheme& scheme : schemes) {
        if (method == nullptr || !is_one_of(method->text, scheme.names) || has_dtype(tensors, scheme.dtypes)) continue;
        return concat(quote(config_path), " has a ", key, " for ", quote(method->text),
                      ", but no weight is stored that way, so loaders would misread them; remove it, or use the "
                      "weights' own config");
      }
    }
  }
  const auto sign = is_described ? std::nullopt : telling_tensor(tensors);
  if (!sign) return std::nullopt;
  return concat("the weights are quantised, as ", quote(*sign), " shows, but ", quote(config_path), " has no ",
                quantisation_key, ", so loaders would misread them; use their own config, or dequantise them");
}

}  // namespace ferry::index
