// Reading a model one transformer block at a time in C++. blocks.h has the rules.
//
//   const ferry::BlockReader blocks{context.open("model/"), {.prefetch_next = true}};
//   for (std::size_t index = 0; index < blocks.size(); ++index) run(blocks.load(index));
#pragma once

#include "ferry/blocks.h"
#include "ferry/load.hpp"

namespace ferry {

/// Stands in for a block's index: the tensors that are in no block.
inline constexpr std::size_t peripheral = FERRY_PERIPHERAL;

struct BlockOptions {
  std::string pattern = {};                               ///< "double_blocks.N". Empty means the usual names.
  std::optional<std::vector<std::string>> prefixes = {};  ///< To remove from names. Unset means the usual ones.
  bool prefetch_next = false;
  LoadOptions loading = {};
};

/// Its views are valid while the reader lives.
struct BlockInfo {
  std::string_view stack;
  std::uint64_t number;
  std::span<const std::size_t> tensors;
  std::uint64_t byte_size;
};

struct BlockPlace {
  std::string_view key;
  std::size_t block;
  std::size_t position;  ///< Among that block's tensors.
};

/// Its views are valid while the reader lives; the buffer outlives it.
struct BlockTensor {
  std::string_view key;
  TensorInfo info;
  Buffer buffer;
};

namespace detail {

/// Options as C sees them. Valid while the options are.
class CBlockOptions {
 public:
  explicit CBlockOptions(const BlockOptions& options) : loading_(load_options_to_c(options.loading)) {
    described.prefetch_next = options.prefetch_next ? 1 : 0;
    described.pattern = or_null(options.pattern);
    described.loading = &loading_;
    if (!options.prefixes) return;
    for (const std::string& prefix : *options.prefixes) prefixes_.push_back(prefix.c_str());
    described.prefix_count = prefixes_.size();
    prefixes_.push_back(nullptr);  // So that an empty list is not NULL.
    described.prefixes = prefixes_.data();
  }
  CBlockOptions(const CBlockOptions&) = delete;
  CBlockOptions& operator=(const CBlockOptions&) = delete;
  ~CBlockOptions() = default;

  ferry_blocks_options described = sized<ferry_blocks_options>();

 private:
  ferry_load_options loading_;
  std::vector<const char*> prefixes_;
};

}  // namespace detail

/// Copies share one reader.
class BlockReader {
 public:
  explicit BlockReader(const CheckpointView& checkpoint, const BlockOptions& options = {}) {
    const detail::CBlockOptions request{options};
    ferry_blocks* made = nullptr;
    check(ferry_blocks_open(checkpoint.handle(), &request.described, &made));
    owner_.reset(made, ferry_blocks_release);
  }
  explicit BlockReader(std::shared_ptr<const ferry_blocks> handle) : owner_(std::move(handle)) {}

  const ferry_blocks* handle() const { return owner_.get(); }
  CheckpointView checkpoint() const { return {ferry_get_host(), ferry_blocks_checkpoint(handle())}; }

  /// The number of blocks in all stacks.
  std::size_t size() const { return ferry_block_count(handle()); }

  BlockInfo block(std::size_t index) const {
    auto block = sized<ferry_block>();
    check(ferry_get_block(handle(), index, &block));
    return {view(block.stack), block.number, {block.tensors, block.tensor_count}, block.byte_size};
  }

  /// An empty `stack` means the only one.
  std::size_t find_block(std::uint64_t number, std::string_view stack = {}) const {
    std::size_t index = 0;
    check(ferry_find_block(handle(), to_c(stack), number, &index));
    return index;
  }

  /// A tensor, by its name, its key, or its key under any wrapper prefixes.
  std::optional<std::size_t> find(std::string_view key) const {
    const std::size_t tensor = ferry_blocks_find_tensor(handle(), to_c(key));
    return tensor == FERRY_NO_TENSOR ? std::nullopt : std::optional{tensor};
  }

  BlockPlace place(std::size_t tensor) const {
    auto place = sized<ferry_block_place>();
    check(ferry_get_block_place(handle(), tensor, &place));
    return {view(place.key), place.block, place.position};
  }

  /// Into new buffers, in the order of the block's tensors.
  std::vector<BlockTensor> load(std::size_t index) const {
    std::vector<BlockTensor> loaded;
    for (const std::size_t tensor : block(index).tensors)
      loaded.push_back({place(tensor).key, checkpoint().tensor(tensor), Buffer{ferry_buffer{}}});
    std::vector<ferry_buffer> filled(loaded.size(), sized<ferry_buffer>());
    std::vector<ferry_buffer*> places(filled.size());
    std::transform(filled.begin(), filled.end(), places.begin(), [](ferry_buffer& buffer) { return &buffer; });
    check(ferry_load_block(handle(), index, places.data(), places.size()));
    for (std::size_t at = 0; at < loaded.size(); ++at) loaded[at].buffer = Buffer{filled[at]};
    return loaded;
  }

  /// Into the caller's memory, one span for each of the block's tensors.
  void read(std::size_t index, const std::vector<std::span<std::byte>>& buffers) const {
    std::vector<void*> memory;
    std::vector<std::uint64_t> sizes;
    for (const std::span<std::byte> buffer : buffers) {
      memory.push_back(buffer.data());
      sizes.push_back(buffer.size());
    }
    check(ferry_read_block(handle(), index, memory.data(), sizes.data(), buffers.size()));
  }

  void prefetch(std::size_t index) const { check(ferry_prefetch_block(handle(), index)); }

 private:
  std::shared_ptr<const ferry_blocks> owner_;
};

}  // namespace ferry
