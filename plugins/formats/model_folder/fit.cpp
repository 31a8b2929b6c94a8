#include "fit.hpp"

#include "model_config.hpp"
#include "models/ggml.hpp"
#include "quantisation.hpp"

namespace ferry::index {
namespace {

/// mlx-lm and llama.cpp keep transformers' config beside weights that they name and shape in their own ways.
bool is_for_transformers(const FitQuestion& question) {
  const Value* format = question.metadata.find("format");
  const bool is_mlx = (format != nullptr && format->text == "mlx") || question.config.find({"quantization"}) != nullptr;
  return !is_mlx && suffix_of(question.weights_path) != ".gguf";
}

}  // namespace

models::Fit check_fit(const FitQuestion& question) {
  // llama.cpp goes by the file's own metadata, and the config only lies beside it.
  if (models::missing_gguf_key(question.metadata).empty() && suffix_of(question.weights_path) == ".gguf") return {};
  std::vector<models::StoredTensor> stored;
  stored.reserve(question.tensors.size());
  for (const HeldTensor& tensor : question.tensors) {
    const TensorInfo info = tensor.info();
    stored.push_back({info.name.substr(question.root_length), info.shape, is_plain_float(info.dtype)});
  }
  models::Fit fit = models::check_fit(question.config, stored, question.reference, is_for_transformers(question));
  check_quantisation(question.config, question.tensors, question.has_quantiser_file, fit);
  if (fit.faults.empty()) check_quantised_modules(question.config, stored, question.reference, fit);
  return fit;
}

}  // namespace ferry::index
