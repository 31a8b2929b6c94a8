// Proving that no rank is missing, for formats whose files do not say how many ranks there were.
#pragma once

#include "ferry/plugin.h"
#include "pieces/cuts.hpp"

namespace ferry::pieces {

inline constexpr ferry_option ranks_option{
    "ranks", "N", "How many ranks wrote files, where the files cannot show that none is missing", FERRY_OPTION_READ};

/// Fails if the user gave a number of ranks, and it is not the number of those whose files are there.
void check_given_rank_count(std::uint64_t present_count, const Session& session);

/// Once the tensors are in the catalog: refuses to have them read, unless the user's count, a short last piece or the
/// shapes of the reference model prove that no rank is missing. `absence` tells of a file that is not there and may
/// have held whole tensors, of which a short piece says nothing; it is empty if there is no such gap.
void require_last_ranks(const Cuts& cuts, std::uint64_t present_count, std::string_view absence, Catalog& catalog);

}  // namespace ferry::pieces
