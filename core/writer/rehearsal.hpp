// Finding out whether a save can work before there is anything to save.
#pragma once

#include "save/save.hpp"

namespace ferry::core {

/// Throws if the destination is taken, and returns any other reason why saving would fail.
std::optional<Error> rehearse(const Checkpoint& empty, SaveRequest request);

}  // namespace ferry::core
