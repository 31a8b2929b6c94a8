// The embedding API: the block reader and the LoRA reader.
#include "api/context_handle.hpp"
#include "api/edit_api.hpp"
#include "api/handles.hpp"
#include "api/load_api.hpp"
#include "blocks/lora.hpp"

using namespace ferry;
using namespace ferry::core;

namespace {

BlockRequest request_of(const ferry_blocks_options* options) {
  if (options == nullptr) return {};
  const ferry_blocks_options given = read_sized(options, "options");
  const Restoring restoring = restoring_of(given.loading);
  BlockRequest request{std::string{view(given.pattern)},
                       {},
                       given.prefetch_next != 0,
                       restoring.mapping,
                       std::string{restoring.location}};
  if (given.prefixes == nullptr) return request;
  request.prefixes.emplace();
  for (const char* prefix : std::span{given.prefixes, given.prefix_count})
    request.prefixes->emplace_back(required_text(prefix, "a prefix"));
  return request;
}

void require_count(const Blocks& blocks, std::size_t index, std::size_t count) {
  if (const std::size_t needed = blocks.block(index).tensor_count; count != needed)
    throw Error(Errc::invalid_argument, concat("the block has ", count_of(needed, "tensor"), ", not ", count));
}

}  // namespace

ferry_error* ferry_blocks_open(const ferry_checkpoint* checkpoint, const ferry_blocks_options* options,
                               ferry_blocks** blocks) {
  return guard([&] {
    ferry_blocks*& out = required(blocks, "blocks");
    out = new Blocks{behind<const Checkpoint>(checkpoint), request_of(options)};
  });
}

void ferry_blocks_release(ferry_blocks* blocks) { delete static_cast<Blocks*>(blocks); }

const ferry_checkpoint* ferry_blocks_checkpoint(const ferry_blocks* blocks) {
  return blocks == nullptr ? nullptr : &static_cast<const Blocks*>(blocks)->checkpoint();
}

size_t ferry_block_count(const ferry_blocks* blocks) {
  return blocks == nullptr ? 0 : static_cast<const Blocks*>(blocks)->grouping().blocks.size();
}

ferry_error* ferry_get_block(const ferry_blocks* blocks, size_t index, ferry_block* block) {
  return guard([&] { write_sized(block, behind<const Blocks>(blocks).block(index), "block"); });
}

ferry_error* ferry_find_block(const ferry_blocks* blocks, ferry_str stack, uint64_t number, size_t* index) {
  return guard([&] {
    required(index, "index") = find_block(behind<const Blocks>(blocks).grouping().blocks, view(stack), number);
  });
}

size_t ferry_blocks_find_tensor(const ferry_blocks* blocks, ferry_str key) {
  return blocks == nullptr ? FERRY_NO_TENSOR : static_cast<const Blocks*>(blocks)->keys()->find(view(key));
}

ferry_error* ferry_get_block_place(const ferry_blocks* blocks, size_t tensor, ferry_block_place* place) {
  return guard([&] { write_sized(place, behind<const Blocks>(blocks).place(tensor), "place"); });
}

ferry_error* ferry_load_block(const ferry_blocks* handle, size_t index, ferry_buffer* const* buffers, size_t count) {
  return guard([&] {
    const auto& blocks = behind<const Blocks>(handle);
    require_count(blocks, index, count);
    for (const ferry_buffer* buffer : items_of(buffers, count, "buffers"))
      shared_size(buffer, sizeof(ferry_buffer), "a buffer");
    const std::vector<ferry_buffer> loaded = blocks.load(index);
    for (std::size_t at = 0; at < count; ++at) write_sized(buffers[at], loaded[at], "a buffer");
  });
}

ferry_error* ferry_read_block(const ferry_blocks* handle, size_t index, void* const* memory, const uint64_t* sizes,
                              size_t count) {
  return guard([&] {
    const auto& blocks = behind<const Blocks>(handle);
    require_count(blocks, index, count);
    std::vector<Bytes> spans;
    for (void* data : items_of(memory, count, "memory"))
      spans.emplace_back(static_cast<std::byte*>(data),
                         data == nullptr ? 0 : items_of(sizes, count, "sizes")[spans.size()]);
    blocks.read(index, spans);
  });
}

ferry_error* ferry_prefetch_block(const ferry_blocks* blocks, size_t index) {
  return guard([&] { behind<const Blocks>(blocks).prefetch(index); });
}

ferry_error* ferry_lora_open(ferry_context* context, const ferry_lora_options* options, ferry_lora** lora) {
  return guard([&] {
    ferry_lora*& out = required(lora, "lora");
    const ferry_lora_options given = read_sized(options, "options");
    const LoraRequest request{operands_of(given.adapters, given.adapter_count), static_cast<const Blocks*>(given.base),
                              given.skip_unmatched != 0, request_of(given.blocks)};
    out = new Lora{required(context, "the context").shared, request};
  });
}

void ferry_lora_release(ferry_lora* lora) { delete static_cast<Lora*>(lora); }

const ferry_blocks* ferry_lora_blocks(const ferry_lora* lora) {
  return lora == nullptr ? nullptr : &static_cast<const Lora*>(lora)->blocks();
}

ferry_error* ferry_lora_block_entries(const ferry_lora* lora, size_t block, ferry_lora_range* entries) {
  return guard([&] { required(entries, "entries") = behind<const Lora>(lora).entries_of_block(block); });
}

ferry_lora_range ferry_lora_find_entries(const ferry_lora* lora, ferry_str key) {
  return lora == nullptr ? ferry_lora_range{} : static_cast<const Lora*>(lora)->entries_of_key(view(key));
}

ferry_error* ferry_get_lora_entry(const ferry_lora* lora, size_t index, ferry_lora_entry* entry) {
  return guard([&] { write_sized(entry, behind<const Lora>(lora).entry(index), "entry"); });
}
