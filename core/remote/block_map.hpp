// Cutting distant files into blocks, each worth one request, and knowing which is wanted after which.
#pragma once

#include <exception>
#include <functional>
#include <map>
#include <memory>

#include "io/source.hpp"

namespace ferry::core {

struct DistantFile;

struct Block {
  DistantFile* file = nullptr;
  std::uint64_t begin = 0;
  std::uint64_t size = 0;    ///< May grow until it is first fetched.
  Block* next = nullptr;     ///< The one that is wanted after it.
  std::uint64_t wanted = 0;  ///< Its bytes that are expected to be read.
  std::uint64_t served = 0;  ///< Those read since it was last expected or fetched.
  std::uint64_t run = 0;     ///< If nobody expected it: the bytes that were read in a row up to its end. Else 0.

  // The rest is the fetcher's.
  std::shared_ptr<std::byte[]> data;
  std::optional<std::uint64_t> spilled_at;
  std::exception_ptr failure;
  bool is_in_flight = false;
  unsigned fetches = 0;
  unsigned waiters = 0;
  std::uint64_t last_use = 0;

  std::uint64_t end() const { return begin + size; }
  bool is_used_up() const { return served >= wanted; }
};

struct DistantFile {
  std::uint64_t size = 0;
  std::function<void(std::uint64_t offset, Bytes buffer)> fetch;
  std::map<std::uint64_t, Block> blocks = {};  ///< By their first byte. They do not overlap, and are never removed.
};

/// Not thread-safe.
class BlockMap {
 public:
  explicit BlockMap(std::uint64_t largest_block) : largest_block_(largest_block) {}

  /// Covers the range with blocks, and puts them last in line.
  void expect(DistantFile& file, std::uint64_t offset, std::uint64_t count);
  /// The block that a read starts in. If nobody expected it, a guess is made at how much will follow.
  Block& holding(DistantFile& file, std::uint64_t offset, std::uint64_t count);
  /// What to fetch after a block that lies so far ahead of the reader. Null if nothing is known to be wanted.
  Block* after(Block& block, std::uint64_t bytes_ahead);

 private:
  Block& cover(DistantFile& file, std::uint64_t offset, std::uint64_t end);
  void put_last(Block& block);

  std::uint64_t largest_block_;
  Block* last_ = nullptr;
};

}  // namespace ferry::core
