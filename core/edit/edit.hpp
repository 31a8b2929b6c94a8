// The order of the edits.
#pragma once

#include "edit/request.hpp"

namespace ferry::core {

/// In a session and an arena of its own, and with the request added to the recipe.
std::unique_ptr<Checkpoint> edit(const Checkpoint& source, const EditRequest& request);

}  // namespace ferry::core
