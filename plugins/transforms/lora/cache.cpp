#include "cache.hpp"

namespace ferry::lora {

std::shared_ptr<Slot> Cache::slot(const Key& key, std::size_t count) {
  const std::lock_guard lock{mutex_};
  if (const auto found = entries_.find(key); found != entries_.end()) {
    uses_.splice(uses_.end(), uses_, found->second.use);
    return found->second.slot;
  }
  const std::size_t size = count * sizeof(float);
  while (!uses_.empty() && bytes_ + size > most_bytes_) erase(entries_.find(uses_.front()));
  auto made = std::make_shared<Slot>(count);
  std::list<Key> use{key};
  entries_.emplace(key, Entry{made, use.begin()});
  uses_.splice(uses_.end(), use);
  bytes_ += size;
  return made;
}

void Cache::drop(const Key& key) {
  const std::lock_guard lock{mutex_};
  if (const auto found = entries_.find(key); found != entries_.end()) erase(found);
}

void Cache::drop_all_of(std::uintptr_t owner) {
  const std::lock_guard lock{mutex_};
  auto entry = entries_.lower_bound({owner, 0, 0});
  while (entry != entries_.end() && std::get<0>(entry->first) == owner) entry = erase(entry);
}

Cache::Entries::iterator Cache::erase(Entries::iterator entry) {
  bytes_ -= entry->second.slot->values().size_bytes();
  uses_.erase(entry->second.use);
  return entries_.erase(entry);
}

}  // namespace ferry::lora
