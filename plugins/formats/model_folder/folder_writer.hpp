// Laying out a whole model folder: weights under their usual names, and what goes with them.
#pragma once

#include "ferry/interfaces.hpp"

namespace ferry::index {

void write_folder(Layout& layout);

}  // namespace ferry::index
