// What becomes of tensors that are tied in the base.
#pragma once

#include "changes.hpp"

namespace ferry::lora {

/// Makes the names that stay tied share one Change. Returns the model's ties whose names now differ.
std::vector<models::Tie> settle_ties(Changes& changes, const Base& base, const Session& session);

}  // namespace ferry::lora
