// The C side's options for loading.
#pragma once

#include "ferry/load.h"
#include "read/locations.hpp"

namespace ferry::core {

/// Valid while the options are, which may be null.
Restoring restoring_of(const ferry_load_options* options);

}  // namespace ferry::core
