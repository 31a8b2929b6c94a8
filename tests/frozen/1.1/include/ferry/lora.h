/* Reading LoRA adapters one transformer block at a time, for a program that applies them itself. To have them folded
 * into the weights instead, read the blocks of an edited checkpoint (edits.h).
 *
 * All functions but ferry_lora_release are safe from many threads. Results live as long as the reader. */
#ifndef FERRY_LORA_H
#define FERRY_LORA_H

#include "ferry/blocks.h"
#include "ferry/edits.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The transform that lists an adapter's entries for this reader. */
#define FERRY_LORA_ENTRIES_TRANSFORM "lora-entries"

typedef struct ferry_lora ferry_lora;

typedef struct ferry_lora_options {
  uint32_t struct_size;
  uint32_t skip_unmatched;            /* Leave out, with a warning, what fits no parameter or is of an unknown kind. */
  const ferry_edit_operand* adapters; /* A path that is given twice counts twice. */
  size_t adapter_count;
  /* The model. Its keys and block indices are then the adapters' too, and Kohya's names are resolved against it. May
   * be NULL, and may be released. */
  const ferry_blocks* base;
  const ferry_blocks_options* blocks; /* May be NULL. With a base, its pattern and prefixes are not used. */
} ferry_lora_options;

FERRY_EXPORT ferry_error* ferry_lora_open(ferry_context* context, const ferry_lora_options* options, ferry_lora** lora);
FERRY_EXPORT void ferry_lora_release(ferry_lora* lora);

/* The adapters' tensors, by the blocks of their parameters. Load, read and prefetch them through this. */
FERRY_EXPORT const ferry_blocks* ferry_lora_blocks(const ferry_lora* lora);

/* What one adapter does to one weight and the bias beside it:
 *   weight += strength * (scale * B A + diff)      bias += strength * (scale * b_bias + diff_b) */
typedef struct ferry_lora_entry {
  uint32_t struct_size;
  uint32_t is_transposed; /* The weight takes the transpose of B A: an embedding, or fan_in_fan_out. */
  ferry_str key;          /* The weight's: "blocks.0.attn.q.weight". */
  size_t block;
  size_t adapter; /* Its index in the options. */
  double strength;
  uint64_t rank; /* This and the next two are 0 without A and B. */
  double alpha;  /* The rank, if the adapter does not say. */
  double scale;  /* alpha / rank, or alpha / sqrt(rank) for rsLoRA. */
  /* Positions among the tensors of that block of ferry_lora_blocks, or FERRY_NO_TENSOR. */
  size_t a;
  size_t b;
  size_t b_bias;
  size_t diff;
  size_t diff_b;
  size_t magnitude; /* DoRA: the length of each output unit after the sum. */
  size_t weight;    /* This and the next were saved whole, and replace the base's first. */
  size_t bias;
} ferry_lora_entry;

typedef struct ferry_lora_range {
  size_t first;
  size_t count;
} ferry_lora_range;

/* The entries of a block or of FERRY_PERIPHERAL, by parameter and then by adapter. */
FERRY_EXPORT ferry_error* ferry_lora_block_entries(const ferry_lora* lora, size_t block, ferry_lora_range* entries);
/* The entries of one weight, found as by ferry_blocks_find_tensor. There may be none. */
FERRY_EXPORT ferry_lora_range ferry_lora_find_entries(const ferry_lora* lora, ferry_str key);
FERRY_EXPORT ferry_error* ferry_get_lora_entry(const ferry_lora* lora, size_t index, ferry_lora_entry* entry);

#ifdef __cplusplus
}
#endif
#endif
