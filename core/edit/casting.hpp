// Which tensors a cast takes, and which it passes by.
#pragma once

#include "edit/request.hpp"

namespace ferry::core {

/// Sets the pending casts, if there is a dtype, and says what was kept and why.
void apply_casting(Checkpoint& checkpoint, const Casting& casting, Session& session);

}  // namespace ferry::core
