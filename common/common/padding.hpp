// What may follow a compressed stream.
#pragma once

#include "ferry/source.hpp"

namespace ferry {

/// Whether the source has only zeros from `offset` to its end, as when it was padded to whole blocks.
inline bool is_zeros_from(const Source& source, std::uint64_t offset) {
  constexpr std::uint64_t block_bytes = 128 << 10;
  for (; offset < source.size(); offset += block_bytes) {
    const std::string block = source.read(offset, std::min(block_bytes, source.size() - offset));
    if (block.find_first_not_of('\0') != std::string::npos) return false;
  }
  return true;
}

}  // namespace ferry
