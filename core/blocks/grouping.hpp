// Which key belongs to which transformer block.
#pragma once

#include "blocks/keys.hpp"
#include "ferry/blocks.h"

namespace ferry::core {

struct BlockName {
  std::string stack;
  std::uint64_t number = 0;
};

struct Grouping {
  std::vector<BlockName> blocks;      ///< Stack after stack as they first appear, and by number.
  std::vector<std::size_t> block_of;  ///< For each key, or FERRY_PERIPHERAL.
};

/// `patterns` are as ferry_blocks_options describes them; empty means the usual ones.
Grouping group(const Keys& keys, std::string_view patterns);

/// An empty `stack` means the only one.
std::size_t find_block(const std::vector<BlockName>& blocks, std::string_view stack, std::uint64_t number);

}  // namespace ferry::core
