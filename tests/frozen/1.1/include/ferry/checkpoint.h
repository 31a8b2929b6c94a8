/* The embedding API: opening a checkpoint or building one, and reading its tensors. */
#ifndef FERRY_CHECKPOINT_H
#define FERRY_CHECKPOINT_H

#include "ferry/context.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Opening ---- */

/* Set `read_at` and `size` if the stream can seek, else `read`. */
typedef struct ferry_input_stream {
  uint32_t struct_size;
  void* user;
  /* Called until it gives 0 bytes, before ferry_open returns; the bytes are kept in a temporary file. */
  ferry_error* (*read)(void* user, void* buffer, size_t capacity, size_t* size);
  /* Reads exactly `size` bytes. Called from any thread, one call at a time, while the checkpoint lives. */
  ferry_error* (*read_at)(void* user, uint64_t offset, void* buffer, size_t size);
  uint64_t size;
  void (*release)(void* user); /* Called once, also on failure. May be NULL. */
} ferry_input_stream;

typedef struct ferry_open_options {
  uint32_t struct_size;
  uint32_t no_verify; /* Ignore checksums. */
  /* Set one of these three. */
  const char* path;   /* A file, an index, a folder or a URL; "-" is standard input. */
  const void* memory; /* Not copied: keep it unchanged while the checkpoint lives. */
  const ferry_input_stream* stream;
  size_t memory_size;
  const char* format; /* NULL finds it from the content. */
  const char* root;   /* Open only the subtree at this dotted path. May be NULL. */
  const ferry_setting* settings;
  size_t setting_count;
  const char* companions; /* Take config and tokenizer files from this folder or URL instead. May be NULL. */
} ferry_open_options;

/* Reads headers only. */
FERRY_EXPORT ferry_error* ferry_open(ferry_context* context, const ferry_open_options* options,
                                     ferry_checkpoint** checkpoint);
FERRY_EXPORT void ferry_checkpoint_release(ferry_checkpoint* checkpoint);

/* The format it was read from; empty for one built in memory. */
FERRY_EXPORT const char* ferry_checkpoint_format(const ferry_checkpoint* checkpoint);
/* Visits the name of its layout, such as "hf" or "megatron", unless nothing tells. Since 1.1. */
FERRY_EXPORT ferry_error* ferry_detect_layout(const ferry_checkpoint* checkpoint,
                                              void (*visit)(void* user, ferry_str layout), void* user);
/* Visits the subtrees that look like a model's weights, as values for `root`. */
FERRY_EXPORT ferry_error* ferry_list_likely_roots(const ferry_checkpoint* checkpoint,
                                                  void (*visit)(void* user, ferry_str root), void* user);

/* A stored tensor that is part of a quantised weight. Its members live until `visit` returns. */
typedef struct ferry_quantised_part {
  uint32_t struct_size;
  size_t tensor;
  ferry_str scheme; /* Such as "GPTQ", if it holds the codes. Empty for a scale or the like, which has no more. */
  ferry_str name;   /* This and the shape are those of the plain weight. */
  size_t rank;
  const uint64_t* shape;
} ferry_quantised_part;

/* Visits them in order, leaving out tensors whose dtype says it all, such as Q4_K. It reads the small tensors in which
 * some schemes keep their shapes, and fails for weights that cannot be dequantised. Since 1.1. */
FERRY_EXPORT ferry_error* ferry_list_quantised_parts(const ferry_checkpoint* checkpoint,
                                                     void (*visit)(void* user, const ferry_quantised_part* part),
                                                     void* user);

/* As their namesakes in host.h. */
FERRY_EXPORT size_t ferry_tensor_count(const ferry_checkpoint* checkpoint);
FERRY_EXPORT size_t ferry_find_tensor(const ferry_checkpoint* checkpoint, ferry_str name);
FERRY_EXPORT ferry_error* ferry_get_tensor(const ferry_checkpoint* checkpoint, size_t index, ferry_tensor* tensor);
FERRY_EXPORT ferry_error* ferry_get_metadata(const ferry_checkpoint* checkpoint, const ferry_value** metadata);
FERRY_EXPORT ferry_error* ferry_get_tree(const ferry_checkpoint* checkpoint, const ferry_value** tree);

/* Both give dense, row-major, little-endian values, and verify the checksums that cover them. */
/* `size` must be the tensor's byte_size. */
FERRY_EXPORT ferry_error* ferry_read_tensor(const ferry_checkpoint* checkpoint, size_t index, void* buffer,
                                            uint64_t size);
/* Restores it to the location of its tag, or "cpu" if it has none. */
FERRY_EXPORT ferry_error* ferry_load_tensor(const ferry_checkpoint* checkpoint, size_t index, ferry_buffer* buffer);

/* ---- Building and changing. Not while the checkpoint is in use; earlier results become invalid. ---- */

FERRY_EXPORT ferry_error* ferry_checkpoint_create(ferry_context* context, ferry_checkpoint** checkpoint);
/* `data` is dense and is not copied. If the tensor has no location, the location plugins tag the memory.
 * NULL makes a tensor without data. Two tensors with the same data, dtype and shape are tied. */
FERRY_EXPORT ferry_error* ferry_add_tensor(ferry_checkpoint* checkpoint, const ferry_tensor* tensor, const void* data);
FERRY_EXPORT ferry_error* ferry_set_metadata(ferry_checkpoint* checkpoint, ferry_str key, const ferry_value* value);
/* When it is saved, tensors that it does not name are added to it, and names of no tensor are removed. */
FERRY_EXPORT ferry_error* ferry_set_tree(ferry_checkpoint* checkpoint, const ferry_value* tree);
/* Calls `map` for each tensor. `*tag` holds its tag; what `map` leaves there is copied at once. */
FERRY_EXPORT ferry_error* ferry_map_locations(ferry_checkpoint* checkpoint,
                                              ferry_error* (*map)(void* user, const ferry_tensor* tensor,
                                                                  ferry_str* tag),
                                              void* user);

#ifdef __cplusplus
}
#endif
#endif
