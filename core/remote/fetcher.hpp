// Reading distant files through a bounded cache, with several requests in flight.
#pragma once

#include <condition_variable>
#include <future>

#include "os/file.hpp"
#include "remote/block_map.hpp"

namespace ferry::core {

/// Only reads set requests off, so nothing is fetched far ahead of a reader or after the last one. Thread-safe.
/// The files must outlive it.
class Fetcher {
 public:
  Fetcher(unsigned most_requests, std::uint64_t memory_bytes);

  void expect(DistantFile& file, std::uint64_t offset, std::uint64_t count);
  void read(DistantFile& file, std::uint64_t offset, Bytes buffer);

 private:
  enum class Need { now, soon };

  std::size_t read_some(DistantFile& file, std::uint64_t offset, Bytes buffer);
  void wait_for(Block& block, std::unique_lock<std::mutex>& lock);
  void fetch_ahead_of(Block& block);
  bool start(Block& block, Need need);
  void fetch(Block& block, std::shared_ptr<std::byte[]> data);
  bool make_room(std::uint64_t size, Need need);
  void evict(Block& block);

  const unsigned most_requests_;
  const std::uint64_t capacity_;
  std::mutex mutex_;
  std::condition_variable arrived_;
  BlockMap map_;
  std::vector<Block*> cached_;
  std::uint64_t held_bytes_ = 0;  // Cached or in flight.
  std::uint64_t clock_ = 0;       // The bytes read so far.
  unsigned in_flight_ = 0;
  const Block* looked_ahead_from_ = nullptr;  // Null once looking again may find more to do.
  // The memory of the last block to go. Freeing it would leave holes in the heap of each thread that reads.
  std::shared_ptr<std::byte[]> spare_;
  std::uint64_t spare_size_ = 0;
  std::optional<os::File> spill_;
  std::uint64_t spill_size_ = 0;
  std::vector<std::future<void>> requests_;  // Last, since dropping them waits for their threads.
};

}  // namespace ferry::core
