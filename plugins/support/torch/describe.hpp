// From a pickled object to a checkpoint's tree and tensors.
#pragma once

#include "torch/stored_tensor.hpp"

namespace ferry::torch {

/// The names of a TorchScript class's parameters and buffers, in state_dict order. Empty if it is no module.
using ScriptState = std::function<std::optional<std::vector<std::string>>(std::string_view dotted_name)>;

/// Takes the pickle, so that its memory is free again before the catalog's is needed.
void describe(pickle::Pickle pickle, ResolveId resolve, Catalog& catalog, ScriptState script_state = {});

}  // namespace ferry::torch
