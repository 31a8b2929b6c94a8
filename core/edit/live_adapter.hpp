// A folder that holds a model and an adapter, which transformers loads together as the tuned model.
#pragma once

#include "model/checkpoint.hpp"

namespace ferry::core {

/// Fails for a model from such a folder, unless an adapter has been folded in, which takes that one's files off the
/// companions. `way_to_fold` is for the hint.
void refuse_live_adapter(const Checkpoint& model, std::string_view way_to_fold);

}  // namespace ferry::core
