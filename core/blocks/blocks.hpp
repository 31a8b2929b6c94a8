// A checkpoint's tensors in blocks, and reading them. ferry/blocks.h has the rules.
#pragma once

#include <future>

#include "blocks/grouping.hpp"
#include "ferry/process.hpp"
#include "read/locations.hpp"

struct ferry_blocks {};

namespace ferry::core {

struct BlockRequest {
  std::string patterns = {};
  std::optional<std::vector<std::string>> prefixes = {};
  bool prefetches_next = false;
  std::optional<Mapping> mapping = {};
  std::string location = {};
};

class Blocks : public ferry_blocks {
 public:
  /// Groups a copy of the checkpoint by its names.
  Blocks(const Checkpoint& checkpoint, const BlockRequest& request);
  /// With a grouping that was made from other names.
  Blocks(std::unique_ptr<const Checkpoint> checkpoint, Grouping grouping, BlockRequest request);

  const Checkpoint& checkpoint() const { return *checkpoint_; }
  const std::shared_ptr<const Keys>& keys() const { return keys_; }
  const Grouping& grouping() const { return grouping_; }
  ferry_block block(std::size_t index) const;
  ferry_block_place place(std::size_t tensor) const;

  std::vector<ferry_buffer> load(std::size_t index) const;
  void read(std::size_t index, std::span<const Bytes> memory) const;
  void prefetch(std::size_t index) const;

 private:
  struct Held {
    void* data = nullptr;
    std::uint64_t size = 0;
    std::shared_ptr<void> owner;
  };
  struct Prefetch {
    std::size_t block = 0;
    std::future<std::vector<Held>> tensors;
  };
  struct Prefetches {
    std::mutex mutex;
    std::deque<Prefetch> oldest_first;
  };

  void list_members();
  const std::vector<std::size_t>& members(std::size_t index) const;
  bool loads_to_host(std::size_t index) const;
  std::vector<Held> load_now(std::size_t index) const;
  std::optional<std::vector<Held>> take_prefetched(std::size_t index) const;
  void prefetch_after(std::size_t index) const;

  BlockRequest request_;
  std::unique_ptr<const Checkpoint> checkpoint_;
  std::shared_ptr<const Keys> keys_;
  Grouping grouping_;
  std::vector<std::vector<std::size_t>> members_;  // The peripheral tensors come last.
  std::vector<std::size_t> position_of_;
  PerProcess<Prefetches> prefetches_;  // Last, since they use all the rest until they are dropped.
};

}  // namespace ferry::core
