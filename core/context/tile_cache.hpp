// Computed tiles that several reads need, kept within a share of the memory budget.
#pragma once

#include <atomic>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>

namespace ferry::core {

/// Safe from many threads. The tiles that were used longest ago go first; one that is in use lives on with its users.
class TileCache {
 public:
  /// The source that a tile belongs to, and the tile's index in it.
  using Key = std::pair<const void*, std::uint64_t>;

  struct Tile {
    explicit Tile(std::size_t byte_count)
        : bytes(std::make_unique_for_overwrite<std::byte[]>(byte_count)), size(byte_count) {}

    std::unique_ptr<std::byte[]> bytes;
    std::size_t size;
    std::mutex filling;  ///< Held by the thread that computes it.
    std::atomic<bool> is_filled = false;
    std::atomic<std::size_t> served_bytes = 0;
  };

  /// The newest `least_tiles` stay even if they exceed `most_bytes`, or every small read would compute a whole tile.
  TileCache(std::uint64_t most_bytes, std::size_t least_tiles) : most_bytes_(most_bytes), least_tiles_(least_tiles) {}

  struct Found {
    std::shared_ptr<Tile> tile;
    bool is_new;
  };
  /// The tile under this key, which is made, and not filled, if there is none.
  Found find_or_make(const Key& key, std::size_t size);
  /// Makes a tile the newest again, since others may have pushed it out while it was being computed.
  void keep(const Key& key, const std::shared_ptr<Tile>& tile);

  void drop(const Key& key);
  void drop_all_of(const void* source);

 private:
  struct Entry {
    std::shared_ptr<Tile> tile;
    std::list<Key>::iterator use;
  };
  using Entries = std::map<Key, Entry>;

  void insert(const Key& key, const std::shared_ptr<Tile>& tile);
  Entries::iterator erase(Entries::iterator entry);

  std::uint64_t most_bytes_;
  std::size_t least_tiles_;
  std::mutex mutex_;
  Entries entries_;
  std::list<Key> uses_;  // Oldest first.
  std::uint64_t bytes_ = 0;
};

}  // namespace ferry::core
