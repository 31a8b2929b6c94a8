/* Reading a model one transformer block at a time.
 *
 * A tensor's key is its name without wrapper prefixes: "model.diffusion_model.blocks.3.attn.q.weight" has the key
 * "blocks.3.attn.q.weight", which puts it in block number 3 of the stack "blocks". Where two tensors would get the
 * same key, all tensors with their prefixes keep them. Blocks are indexed from 0, stack after stack and by number.
 *
 * All functions but ferry_blocks_release are safe from many threads. Results live as long as the reader. */
#ifndef FERRY_BLOCKS_H
#define FERRY_BLOCKS_H

#include "ferry/load.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ferry_blocks ferry_blocks;

/* Stands in for a block's index: the tensors that are in no block. */
#define FERRY_PERIPHERAL SIZE_MAX

typedef struct ferry_blocks_options {
  uint32_t struct_size;
  uint32_t prefetch_next; /* Loading or reading a block prefetches the one after it. */
  /* How blocks are named, with N for the number: "double_blocks.N". It fits wherever a part of a key begins, and after
   * a leading '*' anywhere. Several are separated by spaces. The first number that fits counts, and all of the key
   * before it is the stack. NULL means "*blocks.N *block.N *layers.N *layer.N h.N blk.N". */
  const char* pattern;
  /* Removed from the front of a name, again and again. NULL means the usual ones; a count of 0 means none. */
  const char* const* prefixes;
  size_t prefix_count;
  const ferry_load_options* loading; /* The location and mapping of new buffers. May be NULL. */
} ferry_blocks_options;

/* Reads no tensor data. The checkpoint may be released, and `options` may be NULL. */
FERRY_EXPORT ferry_error* ferry_blocks_open(const ferry_checkpoint* checkpoint, const ferry_blocks_options* options,
                                            ferry_blocks** blocks);
/* Waits for any prefetch. Buffers outlive it. */
FERRY_EXPORT void ferry_blocks_release(ferry_blocks* blocks);

/* The checkpoint that the tensor indices here refer to. They are those of the one that was given. */
FERRY_EXPORT const ferry_checkpoint* ferry_blocks_checkpoint(const ferry_blocks* blocks);

typedef struct ferry_block {
  uint32_t struct_size;
  ferry_str stack; /* "blocks", "encoder.layer"; empty for the peripheral tensors. */
  uint64_t number;
  const size_t* tensors;
  size_t tensor_count;
  uint64_t byte_size; /* Of all its tensors, dense. */
} ferry_block;

/* Of all stacks, without the peripheral tensors. */
FERRY_EXPORT size_t ferry_block_count(const ferry_blocks* blocks);
FERRY_EXPORT ferry_error* ferry_get_block(const ferry_blocks* blocks, size_t index, ferry_block* block);
/* An empty `stack` means the only one. Fails as not found if there is no such block. */
FERRY_EXPORT ferry_error* ferry_find_block(const ferry_blocks* blocks, ferry_str stack, uint64_t number, size_t* index);

/* By its name, its key, or its key under any wrapper prefixes, in constant time. Or FERRY_NO_TENSOR. */
FERRY_EXPORT size_t ferry_blocks_find_tensor(const ferry_blocks* blocks, ferry_str key);

typedef struct ferry_block_place {
  uint32_t struct_size;
  ferry_str key;
  size_t block;
  size_t position; /* Among that block's tensors. */
} ferry_block_place;

FERRY_EXPORT ferry_error* ferry_get_block_place(const ferry_blocks* blocks, size_t tensor, ferry_block_place* place);

/* Both read in parallel and in file order, and verify. `count` must be the block's tensor_count. */
/* Into new buffers, as ferry_load_tensors. */
FERRY_EXPORT ferry_error* ferry_load_block(const ferry_blocks* blocks, size_t index, ferry_buffer* const* buffers,
                                           size_t count);
/* Into the caller's host memory. Each of `sizes` must be its tensor's byte_size. */
FERRY_EXPORT ferry_error* ferry_read_block(const ferry_blocks* blocks, size_t index, void* const* memory,
                                           const uint64_t* sizes, size_t count);
/* Starts to load a block into new buffers on another thread. The next load or read of it takes them, or gets the
 * error. Two blocks are kept so; a third displaces the oldest. */
FERRY_EXPORT ferry_error* ferry_prefetch_block(const ferry_blocks* blocks, size_t index);

#ifdef __cplusplus
}
#endif
#endif
