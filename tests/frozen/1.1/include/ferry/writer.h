/* Writing a checkpoint whose tensors are never all in memory at once.
 *
 * Tensors that are known in advance are declared, and then filled in any order, straight into their places. Others
 * are appended: they wait in temporary files beside the destination until their shard is full. Either way the files
 * are those that ferry_save makes of the same tensors in the same order.
 *
 * `data` is dense, row-major and little-endian, on the host or on a device, and is free again when the call returns.
 * All functions but ferry_writer_release are safe from many threads. A call that is refused for its arguments changes
 * nothing; after any other failure the writer can only be released. */
#ifndef FERRY_WRITER_H
#define FERRY_WRITER_H

#include "ferry/save.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ferry_writer ferry_writer;

/* Fails at once if the destination exists or another save is at work on it. The options are copied; what they point
 * to for results and callbacks must live until the writer is released. `on_progress` follows ferry_writer_finish.
 * `dry_run`, `resume` and `executor` are refused. */
FERRY_EXPORT ferry_error* ferry_writer_create(ferry_context* context, const ferry_save_options* options,
                                              ferry_writer** writer);
/* Publishes nothing unless it was finished. */
FERRY_EXPORT void ferry_writer_release(ferry_writer* writer);

/* ---- Describing. Not after the first fill, which settles the layout. ---- */

/* Takes over the metadata, tree and companion files of a checkpoint, such as the model that is being merged into. It
 * must be the first call. The checkpoint may be released. */
FERRY_EXPORT ferry_error* ferry_writer_inherit(ferry_writer* writer, const ferry_checkpoint* checkpoint);
/* As ferry_set_metadata and ferry_set_tree. */
FERRY_EXPORT ferry_error* ferry_writer_set_metadata(ferry_writer* writer, ferry_str key, const ferry_value* value);
FERRY_EXPORT ferry_error* ferry_writer_set_tree(ferry_writer* writer, const ferry_value* tree);

/* Its dtype is that of the data that will fill it, before any cast. */
FERRY_EXPORT ferry_error* ferry_writer_declare(ferry_writer* writer, const ferry_tensor* tensor);
/* `size` must be the tensor's size in bytes. If it has no location, the location plugins tag the memory. */
FERRY_EXPORT ferry_error* ferry_writer_append(ferry_writer* writer, const ferry_tensor* tensor, const void* data,
                                              uint64_t size);
/* Adds another name for a tensor that was declared or appended. Filling one fills both. */
FERRY_EXPORT ferry_error* ferry_writer_tie(ferry_writer* writer, ferry_str name, ferry_str existing);

/* ---- Filling and finishing ---- */

/* Fills a box of a declared tensor. `origin` and `extent` have `rank` items, or are NULL for all of it. */
FERRY_EXPORT ferry_error* ferry_writer_fill(ferry_writer* writer, ferry_str name, const uint64_t* origin,
                                            const uint64_t* extent, size_t rank, const void* data, uint64_t size);

/* Waits for the calls that are running, and publishes. Fails unless each element of each declared tensor was filled
 * exactly once. `result` may be NULL. */
FERRY_EXPORT ferry_error* ferry_writer_finish(ferry_writer* writer, ferry_save_result* result);

#ifdef __cplusplus
}
#endif
#endif
