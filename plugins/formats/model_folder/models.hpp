// The models that a checkpoint becomes in a folder, and what their files are called.
#pragma once

#include "companions.hpp"
#include "folders.hpp"
#include "tensors.hpp"

namespace ferry::index {

/// The weights of the folder, or of one variant of one component.
struct Model : Converted {
  std::string root;  ///< Empty unless it is a component of a pipeline.
  std::string variant;
  std::string single_name;  ///< With its folder.
  Tensors tensors;

  bool is_computed() const {
    return std::any_of(tensors.begin(), tensors.end(),
                       [](const HeldTensor& tensor) { return tensor.info().is_computed; });
  }
};

/// At least one.
std::vector<Model> find_models(const Folders& folders);

}  // namespace ferry::index
