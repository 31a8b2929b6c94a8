#include "context/tile_cache.hpp"

namespace ferry::core {

TileCache::Found TileCache::find_or_make(const Key& key, std::size_t size) {
  const std::lock_guard lock{mutex_};
  if (const auto found = entries_.find(key); found != entries_.end()) {
    uses_.splice(uses_.end(), uses_, found->second.use);
    return {found->second.tile, false};
  }
  const auto made = std::make_shared<Tile>(size);
  insert(key, made);
  return {made, true};
}

void TileCache::keep(const Key& key, const std::shared_ptr<Tile>& tile) {
  const std::lock_guard lock{mutex_};
  if (const auto found = entries_.find(key); found != entries_.end()) erase(found);
  insert(key, tile);
}

void TileCache::drop(const Key& key) {
  const std::lock_guard lock{mutex_};
  if (const auto found = entries_.find(key); found != entries_.end()) erase(found);
}

void TileCache::drop_all_of(const void* source) {
  const std::lock_guard lock{mutex_};
  auto entry = entries_.lower_bound({source, 0});
  while (entry != entries_.end() && entry->first.first == source) entry = erase(entry);
}

void TileCache::insert(const Key& key, const std::shared_ptr<Tile>& tile) {
  while (entries_.size() >= least_tiles_ && bytes_ + tile->size > most_bytes_) erase(entries_.find(uses_.front()));
  // Both allocations come before the list changes, so running out of memory leaves the cache sound.
  std::list<Key> use{key};
  entries_.emplace(key, Entry{tile, use.begin()});
  uses_.splice(uses_.end(), use);
  bytes_ += tile->size;
}

TileCache::Entries::iterator TileCache::erase(Entries::iterator entry) {
  bytes_ -= entry->second.tile->size;
  uses_.erase(entry->second.use);
  return entries_.erase(entry);
}

}  // namespace ferry::core
