// Whether a model's weights and its config go together. Writing a folder and verifying one ask the same.
#pragma once

#include "models/fit.hpp"
#include "tensors.hpp"

namespace ferry::index {

struct FitQuestion {
  const config::Config& config;
  const Tensors& tensors;
  std::string_view weights_path;  ///< Of the file that has them, or that stands for their shards.
  const Value& metadata;
  bool has_quantiser_file;
  models::Reference reference = {};
  std::size_t root_length = 0;  ///< Of the component's name and dot, with which the tensors' names start.
};

/// Missing and misshapen tensors, the number of layers, and quantisation. Reads no tensor's data.
models::Fit check_fit(const FitQuestion& question);

}  // namespace ferry::index
