// The metadata from which TensorPlay rebuilds a nested object and puts its tensors on their devices.
#pragma once

#include "ferry/layout.hpp"

namespace ferry::mega {

/// A shard gets no layout, since TensorPlay looks its tensors up by name.
void add_tensorplay_keys(Value& metadata, const Layout& layout, bool is_shard);

}  // namespace ferry::mega
