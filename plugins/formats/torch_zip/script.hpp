// TorchScript archives.
#pragma once

#include "torch/describe.hpp"
#include "torch/records.hpp"

namespace ferry::torch_zip {

using torch::Records;

/// The pickle does not say which tensors are state, so this reads two declarations from the classes' source text.
torch::ScriptState script_state(const Records& records);

/// Up to torch 1.2, "model.json" describes the modules and tensors.
void load_json_script(const Records& records, Catalog& catalog);

}  // namespace ferry::torch_zip
