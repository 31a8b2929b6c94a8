// Shards that a writer makes while tensors are still being appended.
#pragma once

#include "publish/staging.hpp"
#include "save/output.hpp"
#include "save/save.hpp"
#include "writer/slot.hpp"

namespace ferry::core {

/// An early shard has its tensors where a save of the tensors so far would put them. If the last layout agrees, it
/// becomes that file, and only its header is written again. If not, its tensors are copied from it as from the spool.
class EarlyShards {
 public:
  explicit EarlyShards(const Slots& slots) : slots_(slots) {}

  /// Whether enough has come since the last time to pay for another layout.
  bool is_due(const Spool& spool, std::size_t tensor_count, std::uint64_t max_shard_bytes);
  /// Makes the shards that are full, and returns how many bytes have left the spool for them.
  std::uint64_t make(const Checkpoint& so_far, const SaveRequest& request, const Staging& staging);
  /// Moves those that fit an output to its place, and marks their tensors as written.
  void hand_over(std::deque<Output>& outputs, const Staging& staging);

 private:
  struct File;
  /// A file's size, and of each tensor in it the slot, the offset and whether its CRC-32 is wanted.
  using Contents = std::pair<std::uint64_t, std::vector<std::tuple<Slot*, std::uint64_t, bool>>>;
  struct Shard {
    std::weak_ptr<File> file;  // Its slots own it.
    std::vector<std::uint32_t> sums;
  };

  std::optional<Contents> contents_of(Output& output) const;
  std::uint64_t write(Output& output, const Contents& contents, const os::Path& path, Workers& workers);

  const Slots& slots_;
  std::map<Contents, Shard> shards_;
  std::uint64_t bytes_at_last_try_ = 0;
};

}  // namespace ferry::core
