// Reading a strided box from a source with few reads and little memory.
#pragma once

#include "fill/verifier.hpp"
#include "kernels/strided_copy.hpp"

namespace ferry::core {

/// Reads the box that starts at `offset` in the chunk's source, and applies the chunk's flags. Shows the claim, which
/// must be empty unless the box is one stretch of the chunk, each byte once.
void gather(const Chunk& chunk, const Dtype& type, std::vector<Axis> axes, std::uint64_t offset, std::byte* out,
            Bytes scratch, const Verifier::Claim& claim);

}  // namespace ferry::core
