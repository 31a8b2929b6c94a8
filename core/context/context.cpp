#include "context/context.hpp"

#include <bit>

#include "os/system.hpp"

namespace ferry::core {
namespace {

constexpr std::uint64_t default_memory = 48 << 20;
constexpr unsigned most_default_threads = 8;
constexpr std::uint64_t most_threads = 256;
constexpr std::uint64_t smallest_block = 4 << 10;
// A block that stays in the L2 cache is checksummed or cast almost for free.
constexpr std::uint64_t largest_block = 256 << 10;
constexpr std::uint64_t largest_tile = 16 << 20;
constexpr std::uint64_t blocks_per_thread = 4;
constexpr std::uint64_t most_waiting_blocks = 3;

}  // namespace

Budget::Budget(unsigned wanted_threads, std::uint64_t wanted_bytes)
    : memory_bytes(wanted_bytes == 0 ? default_memory : wanted_bytes) {
  constexpr std::uint64_t least_per_thread = blocks_per_thread * smallest_block;
  if (memory_bytes < least_per_thread) {
    throw Error(Errc::invalid_argument,
                concat("a memory budget of ", memory_bytes, " bytes is too small; the least is ", least_per_thread),
                "give a unit, as in 64MiB");
  }
  if (wanted_threads == 0) wanted_threads = std::min(os::processor_count(), most_default_threads);
  threads = unsigned(std::min({std::uint64_t{wanted_threads}, most_threads, memory_bytes / least_per_thread}));
  const std::uint64_t per_thread = memory_bytes / threads;
  block_bytes = std::min(std::bit_floor(per_thread / blocks_per_thread), largest_block);
  // Blocks that wait take at most an eighth of a thread's memory.
  waiting_blocks = std::min(per_thread / block_bytes / 8, most_waiting_blocks);
  const std::uint64_t rest = per_thread - (blocks_per_thread - 1 + waiting_blocks) * block_bytes;
  // A quarter of the rest, or more, goes to the cache of computed tiles.
  tile_bytes = std::clamp<std::uint64_t>(rest - rest / 4, block_bytes, largest_tile);
}

std::uint64_t Budget::cache_bytes() const {
  return memory_bytes - threads * ((blocks_per_thread - 1 + waiting_blocks) * block_bytes + tile_bytes);
}

Budget Budget::alone() const {
  Budget one = *this;
  one.threads = 1;
  return one;
}

}  // namespace ferry::core
