#include "models/files.hpp"

#include "ferry/names.hpp"

namespace ferry::models {

bool is_index_file(std::string_view name) {
  const std::string lowered = lower_case(name);
  return lowered.ends_with(index_suffix) || matches_glob(lowered, "*model.*.index.*.json");
}

bool is_tokenizer_file(std::string_view name) {
  constexpr std::array globs{"tokenizer*", "*.jinja",     "chat_template.*",  "special_tokens_map.json",
                             "vocab.*",    "merges.txt",  "spiece.model",     "sentencepiece*.model",
                             "*.tiktoken", "tekken.json", "added_tokens.json"};
  return std::any_of(globs.begin(), globs.end(), [name](std::string_view glob) { return matches_glob(name, glob); });
}

bool has_model_and_adapter(const std::vector<std::string>& names) {
  const auto is_of_adapter = [](const std::string& name) { return is_among(name, adapter_weight_files); };
  const auto is_of_model = [](const std::string& name) {
    return name.find('/') == std::string::npos &&
           (matches_glob(name, "model*.safetensors") || matches_glob(name, "pytorch_model*.bin"));
  };
  return is_among(adapter_config_file, names) && std::any_of(names.begin(), names.end(), is_of_adapter) &&
         std::any_of(names.begin(), names.end(), is_of_model);
}

std::string_view foreign_framework(std::string_view suffix) {
  constexpr auto frameworks = std::to_array<std::pair<std::string_view, std::string_view>>({
      {".onnx", "ONNX"},
      {".ort", "ONNX Runtime"},
      {".h5", "Keras"},
      {".hdf5", "Keras"},
      {".keras", "Keras"},
      {".tflite", "TensorFlow Lite"},
      {".pb", "TensorFlow"},
      {".engine", "TensorRT"},
      {".plan", "TensorRT"},
      {".trt", "TensorRT"},
      {".mlmodel", "Core ML"},
      {".mlpackage", "Core ML"},
      {".msgpack", "Flax"},
      {".nemo", "NeMo"},
      {".pte", "ExecuTorch"},
      {".ggml", "GGML"},
      {".ot", "tch-rs"},
  });
  for (const auto& [known, framework] : frameworks) {
    if (known == suffix) return framework;
  }
  return {};
}

}  // namespace ferry::models
