// A plugin's computation of whole tiles, seen as bytes that any thread can read at any offset.
#pragma once

#include "ferry/host.h"
#include "io/arena.hpp"

namespace ferry::core {

/// Checks the description. `self` owns the plugin's object, and `inputs` are the sources that it reads.
std::unique_ptr<Source> make_tiled_source(Arena& arena, const ferry_tiled& tiled, std::shared_ptr<void> self,
                                          std::vector<const Source*> inputs);

}  // namespace ferry::core
