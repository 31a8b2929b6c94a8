// Keeping what a file lists in proportion to its size.
#pragma once

#include "ferry/session.hpp"

namespace ferry::pieces {

/// For pieces that a file can multiply by a number or by references. Each 16 of its bytes pay for one, and each unit of
/// the limit on expansion for a thousand.
inline void check_piece_count(std::uint64_t count, std::uint64_t file_bytes, const Session& session) {
  session.check_limit(Limit::expansion, (count - std::min(count, file_bytes / 16)) / 1000,
                      "the expansion of the file into pieces");
}

}  // namespace ferry::pieces
