/* Loading any boxes of any tensors, whatever layout they were saved in. Only the bytes that are needed are read,
 * but a checksummed range is verified whole when it is first touched, unless the checkpoint was opened with
 * `no_verify`. Values arrive dense, row-major and little-endian. All of it is safe from many threads. */
#ifndef FERRY_LOAD_H
#define FERRY_LOAD_H

#include "ferry/checkpoint.h"

#ifdef __cplusplus
extern "C" {
#endif

/* One step of a load plan. The arrays have the tensor's rank. */
typedef struct ferry_read {
  size_t tensor;
  const uint64_t* origin; /* NULL, with `extent`, means the whole tensor. */
  const uint64_t* extent;
  void* data;    /* NULL leaves the choice to `choose`. */
  uint64_t size; /* Of `data`, which must be the box's size. */
} ferry_read;

/* The callbacks may be NULL, and run on the calling thread. */
typedef struct ferry_read_options {
  uint32_t struct_size;
  uint32_t verify_boxes; /* Ignored: boxes are verified as whole tensors are. */
  void* user;
  /* Gives host memory of `size` bytes for a read without `data`, when that read is due. Reads are taken in batches
   * that fit the context's memory budget, or one at a time, and each batch is committed before the next is chosen. */
  ferry_error* (*choose)(void* user, size_t read, uint64_t size, void** data);
  /* The read's memory is complete. Called in the order of the reads. */
  ferry_error* (*commit)(void* user, size_t read, void* data);
  /* Gets each value of the tree that holds no tensor, under its dotted name, before any read. Dicts are entered. */
  ferry_error* (*receive)(void* user, ferry_str name, const ferry_value* value);
  /* Returning non-zero cancels the load. */
  int (*on_progress)(void* user, uint64_t done_bytes, uint64_t total_bytes);
} ferry_read_options;

/* Carries out the reads in parallel, in file order. `options` may be NULL. */
FERRY_EXPORT ferry_error* ferry_read_boxes(const ferry_checkpoint* checkpoint, const ferry_read* reads, size_t count,
                                           const ferry_read_options* options);

/* The plan as JSON, without reading: for each read, the stored pieces that it needs, with their files. */
FERRY_EXPORT ferry_error* ferry_describe_reads(const ferry_checkpoint* checkpoint, const ferry_read* reads,
                                               size_t count, ferry_buffer* json);

enum {
  FERRY_MAP_AS_OPENED = 0, /* As the reading option "mmap" says. */
  FERRY_MAP_OFF = 1,
  FERRY_MAP_PRIVATE = 2, /* Falls back to a copy where the bytes do not lie in a file as they are. */
  FERRY_MAP_SHARED = 3   /* Writes reach the file. Fails where a private mapping would fall back. */
};

typedef struct ferry_load_options {
  uint32_t struct_size;
  uint32_t verify_boxes; /* Ignored, as above. */
  uint32_t mapping;
  const char* location; /* Where to put it ("cpu", "cuda:0"). NULL goes by the tensor's tag. */
  void* user;
  /* Called now and then on the calling thread. Returning non-zero cancels the load. May be NULL. */
  int (*on_progress)(void* user, uint64_t done_bytes, uint64_t total_bytes);
} ferry_load_options;

/* As ferry_load_tensor, for a box. `origin` and `extent`, or `options`, may be NULL. */
FERRY_EXPORT ferry_error* ferry_load_box(const ferry_checkpoint* checkpoint, size_t tensor, const uint64_t* origin,
                                         const uint64_t* extent, const ferry_load_options* options,
                                         ferry_buffer* buffer);

/* Loads whole tensors in parallel: those in `tensors`, or the first `count` if that is NULL. Tied ones share their
 * memory. Each of `buffers` points to a struct with its struct_size set; on failure none is filled. */
FERRY_EXPORT ferry_error* ferry_load_tensors(const ferry_checkpoint* checkpoint, const size_t* tensors, size_t count,
                                             const ferry_load_options* options, ferry_buffer* const* buffers);

#ifdef __cplusplus
}
#endif
#endif
