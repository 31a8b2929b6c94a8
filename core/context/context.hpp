// Everything that would otherwise be global.
#pragma once

#include "context/limits.hpp"
#include "context/policy_chain.hpp"
#include "context/tile_cache.hpp"

namespace ferry::core {

/// How the memory budget is shared among threads.
struct Budget {
  Budget(unsigned wanted_threads, std::uint64_t wanted_bytes);

  /// The same blocks and tiles for one thread.
  Budget alone() const;
  /// What a thread may use to compute a tile, in the place of the one that it would gather. Half is left for the tiles
  /// of other computations that this one reads.
  std::uint64_t computing_bytes() const { return tile_bytes / 2; }
  /// What the threads leave for computed tiles that several reads share.
  std::uint64_t cache_bytes() const;

  unsigned threads;
  std::uint64_t memory_bytes;
  std::size_t block_bytes;     ///< Of one read or write. Each thread holds three blocks and one tile.
  std::size_t tile_bytes;      ///< Of the part of a transposed tensor that is gathered at once.
  std::size_t waiting_blocks;  ///< How many more a thread may hold while their file is busy.
};

class Context {
 public:
  using NoticeHandler = std::function<void(std::uint32_t level, std::string_view text)>;

  Context(const ferry_host* host, const Budget& shares, NoticeHandler on_notice)
      : registry(host, [this](std::string_view text) { notice(FERRY_NOTICE_WARNING, text); }),
        budget(shares),
        tile_cache(shares.cache_bytes(), 2 * std::size_t{shares.threads}),
        on_notice_(std::move(on_notice)) {}

  const ferry_host* host() const { return registry.host(); }

  void notice(std::uint32_t level, std::string_view text) const {
    const std::lock_guard lock{notice_mutex_};
    on_notice_(level, text);
  }

  Registry registry;
  PolicyChain policy{registry};
  Limits limits;
  const Budget budget;
  TileCache tile_cache;

 private:
  NoticeHandler on_notice_;
  mutable std::mutex notice_mutex_;
};

}  // namespace ferry::core
