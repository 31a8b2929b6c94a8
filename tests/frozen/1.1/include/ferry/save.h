/* The embedding API: saving a checkpoint, now or in the background. */
#ifndef FERRY_SAVE_H
#define FERRY_SAVE_H

#include "ferry/checkpoint.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ferry_output_stream {
  uint32_t struct_size;
  void* user;
  /* Gets the whole file, in order, and only once all of it has been made and verified. */
  ferry_error* (*write)(void* user, const void* data, size_t size);
} ferry_output_stream;

typedef struct ferry_save_options {
  uint32_t struct_size;
  uint32_t force; /* Replace an existing checkpoint. */
  uint32_t sync;  /* Survive a power loss. */
  /* Set one of these three. All but a path need `format`. */
  const char* path; /* A file or a folder; "-" is standard output. */
  const ferry_output_stream* stream;
  ferry_buffer* memory;     /* Receives the file. */
  const char* format;       /* NULL goes by the path's suffix. */
  const char* dtype;        /* Cast F64, F32, F16 and BF16 tensors to this. May be NULL. */
  uint64_t max_shard_bytes; /* 0 means 5 GB in a folder, and no limit in a file. */
  const ferry_setting* settings;
  size_t setting_count;
  void* user;
  /* Called now and then on the calling thread. Returning non-zero cancels the save. May be NULL. */
  int (*on_progress)(void* user, uint64_t done_bytes, uint64_t total_bytes);
  uint32_t dry_run;     /* Plan and check everything, and write nothing. */
  uint32_t resume;      /* Keep the finished files of an interrupted save, and continue from any that are there. */
  const char* executor; /* Share the work among the processes of this executor plugin. May be NULL. */
  ferry_buffer* report; /* Receives a JSON account of the files and of every input tensor. May be NULL. */
} ferry_save_options;

typedef struct ferry_save_result {
  uint32_t struct_size;
  const char* format; /* Lives as long as the context. */
  size_t tensor_count;
  size_t cast_count;
  size_t file_count;
  uint64_t byte_count; /* Of all files. */
  uint32_t rank;       /* This process's number in the executor's group, else 0. */
} ferry_save_result;

/* On failure the destination is as it was. `result` may be NULL. */
FERRY_EXPORT ferry_error* ferry_save(const ferry_checkpoint* checkpoint, const ferry_save_options* options,
                                     ferry_save_result* result);

/* Work on a thread of its own. Callbacks that would run on the calling thread run on that one. */
typedef struct ferry_task ferry_task;

/* As ferry_save, but returns at once. The options are copied, and the checkpoint may be released; memory that either
 * points to must stay as it is until the task has ended. */
FERRY_EXPORT ferry_error* ferry_start_save(const ferry_checkpoint* checkpoint, const ferry_save_options* options,
                                           ferry_task** task);
/* Waits at most that long, and returns whether it has ended. */
FERRY_EXPORT int ferry_task_wait_for(ferry_task* task, uint64_t milliseconds);
/* Waits for its end, and returns its error. `result` may be NULL. */
FERRY_EXPORT ferry_error* ferry_task_wait(ferry_task* task, ferry_save_result* result);
/* Asks it to stop. It then fails as cancelled, unless it was as good as done. */
FERRY_EXPORT void ferry_task_cancel(ferry_task* task);
/* Cancels it if it still runs, and waits for that. */
FERRY_EXPORT void ferry_task_release(ferry_task* task);

#ifdef __cplusplus
}
#endif
#endif
