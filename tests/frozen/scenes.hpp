// What the kept files were made from, and so what they must still give.
#pragma once

#include "ferry/ferry.hpp"

namespace ferry::test {

/// A tree with every kind of value, a tie, and metadata of every type.
Checkpoint rich_checkpoint(const Context& context);
/// The same tensors, without a tree, and with one string of metadata.
Checkpoint plain_checkpoint(const Context& context);

/// Two ranks that hold a half each of "weight", and the nesting around it.
std::vector<Rank> two_ranks(const Context& context);
inline constexpr std::string_view weight_bytes = "abcdefgh";

/// Six tensors at an address whose content and version never change. Reading fails from tensor `first_lost` on, and
/// below `first_needed`.
Checkpoint over_flaky_line(Context& context, std::uint64_t first_needed, std::uint64_t first_lost);
/// To three shards.
SaveOptions resumable();

}  // namespace ferry::test
