// What the models library knows of a checkpoint, by the config that it will be saved with.
#pragma once

#include "context/session.hpp"
#include "model/checkpoint.hpp"
#include "models/model.hpp"

namespace ferry::core {

/// Valid while the checkpoint's tensors are. Fails if its config cannot be read.
models::Model model_facts(const Checkpoint& checkpoint, const Session& session);

}  // namespace ferry::core
