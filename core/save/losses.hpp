// Refusing a conversion whose result would leave out what the source is there for.
#pragma once

#include "save/save.hpp"

namespace ferry::core {

/// Fails for a model whose folder also holds an adapter, and for a source that has only objects of unknown classes.
void refuse_losses(const Checkpoint& source, const SaveRequest& request);

}  // namespace ferry::core
