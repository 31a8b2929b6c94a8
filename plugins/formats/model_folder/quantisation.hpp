// Whether a config and the weights beside it agree on being quantised.
#pragma once

#include "models/config.hpp"
#include "models/fit.hpp"
#include "models/quantised.hpp"
#include "names.hpp"
#include "tensors.hpp"

namespace ferry::index {

/// Whether a file beside the config describes the quantisation.
template <class Paths>
bool has_quantiser_file(const Paths& paths, std::string_view folder) {
  return std::any_of(paths.begin(), paths.end(), [folder](std::string_view path) {
    return folder_of(path) == folder && models::is_among(file_of(path), models::quantiser_files);
  });
}

/// Adds what it finds to `fit`. Judges only the schemes that it knows.
void check_quantisation(const config::Config& config, const Tensors& tensors, bool has_quantiser_file,
                        models::Fit& fit);

/// A config says which modules are quantised, and each scheme in its own way. So the weights must be quantised where
/// those are that the config came with. Adds what it finds to `fit`.
void check_quantised_modules(const config::Config& config, const std::vector<models::StoredTensor>& tensors,
                             const models::Reference& reference, models::Fit& fit);

}  // namespace ferry::index
