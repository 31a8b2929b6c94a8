// Noticing that a root such as "model" has left a part of the model behind, as it does with a bare state dict's head.
#pragma once

#include "context/session.hpp"
#include "model/checkpoint.hpp"

namespace ferry::core {

/// Fails if the root left out a tensor that the config's class has, unless the config ties it to one with the same
/// values. `files` has the config. A model that was opened without a head is an embedding model, and passes.
void require_model_within_root(const Checkpoint& checkpoint, const Checkpoint& files, const Session& session);

/// Whether that would fail, by the checkpoint's own config.
bool is_cut_by_root(const Checkpoint& checkpoint);

}  // namespace ferry::core
