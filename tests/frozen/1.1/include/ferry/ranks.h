/* Saving from several ranks, each of which holds boxes of the tensors. The ranks may be threads or processes on any
 * machines that see the destination at one path. Plans and results are JSON text, which the caller carries.
 *
 *   each rank        ferry_rank_add..., ferry_rank_plan     -> its local plan
 *   the coordinator  ferry_joint_begin(all local plans)     -> the global plan
 *   each rank        ferry_rank_write(the global plan)      -> its result
 *   the coordinator  ferry_joint_finish(all results)
 *
 * Any process may coordinate, also one of the ranks. Each handle is for one thread at a time. */
#ifndef FERRY_RANKS_H
#define FERRY_RANKS_H

#include "ferry/save.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- What one rank holds ---- */

typedef struct ferry_rank ferry_rank;

/* Ranks are numbered from 0. */
FERRY_EXPORT ferry_error* ferry_rank_create(ferry_context* context, uint32_t number, ferry_rank** rank);
FERRY_EXPORT void ferry_rank_release(ferry_rank* rank);

/* Adds an item: a box of `tensor`, which describes the whole. `origin` and `extent` NULL mean all of it. `data` is the
 * box, dense, and is not copied; NULL has it supplied when it is due. Items count from 0. */
FERRY_EXPORT ferry_error* ferry_rank_add(ferry_rank* rank, const ferry_tensor* tensor, const uint64_t* origin,
                                         const uint64_t* extent, const void* data);
/* The nesting and the values that are no tensors. The ranks' dicts are merged; where they differ, the lowest rank wins,
 * with a warning. The same holds for metadata. */
FERRY_EXPORT ferry_error* ferry_rank_set_tree(ferry_rank* rank, const ferry_value* tree);
FERRY_EXPORT ferry_error* ferry_rank_set_metadata(ferry_rank* rank, ferry_str key, const ferry_value* value);

FERRY_EXPORT ferry_error* ferry_rank_plan(const ferry_rank* rank, ferry_buffer* local_plan);

/* The callbacks may be NULL, and run on the calling thread. */
typedef struct ferry_rank_write_options {
  uint32_t struct_size;
  void* user;
  /* Gives the data of an item that was added without any, if this rank is to write it. `data->size` is already
   * the box's size; if it is changed, the write fails. The data is released before the next item is asked for. */
  ferry_error* (*supply)(void* user, size_t item, ferry_buffer* data);
  /* Returning non-zero cancels the write. */
  int (*on_progress)(void* user, uint64_t done_bytes, uint64_t total_bytes);
} ferry_rank_write_options;

/* `options` may be NULL. A write that failed may be tried again. */
FERRY_EXPORT ferry_error* ferry_rank_write(const ferry_rank* rank, ferry_str global_plan,
                                           const ferry_rank_write_options* options, ferry_buffer* result);
/* As ferry_rank_write, but returns at once. The rank may be released; its items' data and `*result` must stay until the
 * task has ended. */
FERRY_EXPORT ferry_error* ferry_rank_start_write(const ferry_rank* rank, ferry_str global_plan,
                                                 const ferry_rank_write_options* options, ferry_buffer* result,
                                                 ferry_task** task);

/* ---- The coordinator ---- */

typedef struct ferry_joint ferry_joint;

/* Drops replicas, sharing the work evenly, and gives each rank's boxes a file. Fails for a hole, an overlap or a
 * conflict. `options->path` is a folder, and `options->format` one that holds pieces: "hf-shards" by default, or "dcp".
 * If `consolidated` is not NULL, the finish then also saves the whole checkpoint with those options. */
FERRY_EXPORT ferry_error* ferry_joint_begin(ferry_context* context, const ferry_str* local_plans, size_t count,
                                            const ferry_save_options* options, const ferry_save_options* consolidated,
                                            ferry_joint** joint);
/* Lives as long as the handle. */
FERRY_EXPORT ferry_str ferry_joint_plan(const ferry_joint* joint);
/* Writes the index or metadata and publishes, if there is a result from every rank; else it may be called again.
 * `result`, which may be NULL, is that of the consolidated save if there is one. */
FERRY_EXPORT ferry_error* ferry_joint_finish(ferry_joint* joint, const ferry_str* results, size_t count,
                                             ferry_save_result* result);
/* Before a finish, this removes what the ranks wrote. */
FERRY_EXPORT void ferry_joint_release(ferry_joint* joint);

#ifdef __cplusplus
}
#endif
#endif
