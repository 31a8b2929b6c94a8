// Reading a strided box from a source with few reads and little memory.
#pragma once

#include "kernels/strided_copy.hpp"
#include "model/tensor.hpp"

namespace ferry::core {

/// Reads the box that starts at `offset` in the chunk's source, and applies the chunk's flags.
void gather(const Chunk& chunk, const Dtype& type, std::vector<Axis> axes, std::uint64_t offset, std::byte* out,
            Bytes scratch);

}  // namespace ferry::core
