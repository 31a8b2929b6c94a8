// Reading a strided box from a source with few reads and little memory.
#pragma once

#include "fill/verifier.hpp"
#include "kernels/strided_copy.hpp"

namespace ferry::core {

/// Reads the box that starts at `offset` in the chunk's source, and applies the chunk's flags. Shows the claim, which
/// must be empty unless the box is one stretch of the chunk, each byte once.
void gather(const Chunk& chunk, const Dtype& type, std::vector<Axis> axes, std::uint64_t offset, std::byte* out,
            Bytes scratch, const Verifier::Claim& claim);

/// Whether the chunk is dense but for its last two axes being swapped, and the scratch memory is enough for
/// `gather_transposed` to read it in long pieces.
bool can_show_transposed(const Tensor& tensor, const Chunk& chunk, std::size_t scratch_bytes);

/// As `gather`, for a box of such a chunk that includes the start of its stored rows. It reads those rows to their ends
/// and shows them to the claim, so the checksum needs no pass of its own. The other boxes show nothing:
///
///     stored rows  [ box 0 | box 1 | box 2 ]      box 0 reads all of each row, and keeps the first third
///
/// The axes are the chunk's own, in order.
void gather_transposed(const Chunk& chunk, const Dtype& type, std::vector<Axis> axes, std::uint64_t offset,
                       std::byte* out, Bytes scratch, const Verifier::Claim& claim);

/// A distance for rows of this size in memory. Rows a power of two apart would compete for the same few cache sets.
std::uint64_t spread_pitch(std::uint64_t row_bytes);

}  // namespace ferry::core
