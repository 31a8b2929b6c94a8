// Whether a config and the weights beside it agree on being quantised.
#pragma once

#include "config/config.hpp"
#include "names.hpp"
#include "tensors.hpp"

namespace ferry::index {

inline constexpr const char* quantisation_key = "quantization_config";
/// In these, some quantisers keep what others put in the config.
inline constexpr std::string_view quantiser_files = "quantize_config.json quant_config.json hf_quant_config.json";

template <class Paths>
bool has_quantiser_file(const Paths& paths, std::string_view folder) {
  return std::any_of(paths.begin(), paths.end(), [folder](std::string_view path) {
    return folder_of(path) == folder && is_one_of(file_of(path), quantiser_files);
  });
}

/// Judges only the schemes that it knows. `is_described_apart` says that the folder has one of `quantiser_files`.
std::optional<std::string> quantisation_fault(const config::Config& settings, std::string_view config_path,
                                              const Tensors& tensors, bool is_described_apart);

}  // namespace ferry::index
