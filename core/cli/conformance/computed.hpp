// What the checks of transforms and merge methods share.
#pragma once

#include "conformance/cases.hpp"

namespace ferry::cli::conformance {

/// One that is too small for a whole tensor, and one that holds them all.
inline constexpr std::array<std::uint64_t, 2> trial_budgets{128 << 10, 256 << 20};

/// A small model, and a matrix that is large enough for several tiles and blocks. Each `variant` has other values in
/// it.
Case weights_of_several_tiles(std::size_t variant);

/// Fails unless odd ranges of `fresh`, which has not been read yet, have the bytes of `expected`'s whole tensors.
void require_same_at_any_offset(const Checkpoint& fresh, const Checkpoint& expected);

/// A tiled computation may round its own values. Fails unless it does so as the core would.
void require_same_as_bf16(const Checkpoint& computed);

}  // namespace ferry::cli::conformance
