/* The embedding API: open a checkpoint, read its tensors, save it in another format. Link with libferry.
 * The rules at the top of base.h apply. */
#ifndef FERRY_FERRY_H
#define FERRY_FERRY_H

#include "ferry/plugin.h"

#ifdef __cplusplus
extern "C" {
#endif

FERRY_EXPORT const char* ferry_version(void);

/* The table that plugins get. Its source and checkpoint functions work on an embedder's checkpoints too. */
FERRY_EXPORT const ferry_host* ferry_get_host(void);

/* ---- Contexts ---- */

/* Plugins, policy and limits. Contexts share nothing. Thread-safe, except where a function says not. */
typedef struct ferry_context ferry_context;

typedef struct ferry_context_options {
  uint32_t struct_size;
  uint32_t no_default_plugins; /* Skip the installed plugins and FERRY_PLUGIN_PATH. */
  uint32_t threads;            /* 0 means one for each processor, up to 8. */
  uint64_t memory_bytes;       /* For tensor data in flight; 0 means 48 MiB. */
  void* user;
  /* Gets notes and warnings, one call at a time. NULL prints warnings on standard error. */
  void (*on_notice)(void* user, uint32_t level, ferry_str text);
  void (*release)(void* user); /* Called once nothing uses the context, also on failure. May be NULL. */
} ferry_context_options;

/* `options` may be NULL. */
FERRY_EXPORT ferry_error* ferry_context_create(const ferry_context_options* options, ferry_context** context);
/* Checkpoints and buffers keep alive what they need of it. */
FERRY_EXPORT void ferry_context_release(ferry_context* context);

/* These three must not run while the context is in use on another thread. */
/* Loads a shared object, or all in a folder. */
FERRY_EXPORT ferry_error* ferry_context_load_plugins(ferry_context* context, const char* path);
/* Adds a plugin that is part of the program. The context releases it, also on failure. */
FERRY_EXPORT ferry_error* ferry_context_add_plugin(ferry_context* context, const ferry_plugin* plugin);
/* `name` is "header-bytes", "tensors", "rank", "depth", "objects" or "expansion". */
FERRY_EXPORT ferry_error* ferry_context_set_limit(ferry_context* context, const char* name, uint64_t value);

/* Its strings live as long as the context. */
typedef struct ferry_extension_info {
  uint32_t struct_size;
  int32_t priority;
  const char* kind;
  const char* name;
  const char* summary;
  const char* origin; /* The shared object; empty if the program added it. */
  const ferry_option* options;
  size_t option_count;
  const char* suffixes; /* This and the next three describe a format. */
  uint32_t reads;
  uint32_t writes;
  uint32_t traits; /* FERRY_HOLDS_* flags, and FERRY_IS_CONTAINER. */
} ferry_extension_info;

/* By kind, then priority. */
FERRY_EXPORT size_t ferry_extension_count(const ferry_context* context);
FERRY_EXPORT ferry_error* ferry_get_extension(const ferry_context* context, size_t index, ferry_extension_info* info);

/* ---- Pickle policy ---- */

/* Allows "module.Name": it is read without a warning and written back as itself. Fails for a denied name. */
FERRY_EXPORT ferry_error* ferry_allow_global(ferry_context* context, const char* dotted_name);
/* Undoes one ferry_allow_global, so that scopes can nest and overlap. */
FERRY_EXPORT void ferry_disallow_global(ferry_context* context, const char* dotted_name);
FERRY_EXPORT void ferry_clear_allowed_globals(ferry_context* context);
/* Visits them in sorted order. */
FERRY_EXPORT ferry_error* ferry_list_allowed_globals(const ferry_context* context,
                                                     void (*visit)(void* user, const char* dotted_name), void* user);
/* Whether inert globals are refused too. */
FERRY_EXPORT void ferry_set_strict(ferry_context* context, int strict);

/* ---- Opening ---- */

typedef struct ferry_setting {
  const char* name;
  const char* value;
} ferry_setting;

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
/* Visits the subtrees that look like a model's weights, as values for `root`. */
FERRY_EXPORT ferry_error* ferry_list_likely_roots(const ferry_checkpoint* checkpoint,
                                                  void (*visit)(void* user, ferry_str root), void* user);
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

/* ---- Saving ---- */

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

/* ---- Verifying and signing ---- */

typedef struct ferry_verify_options {
  uint32_t struct_size;
  uint32_t finite; /* A NaN or an infinity is a finding too. */
  ferry_str trust; /* PEM text of root certificates. If given, each file must be signed under one of them. */
  void* user;
  void (*on_finding)(void* user, const ferry_error* finding);
  /* For each signed file. `status` is a FERRY_SIGNATURE_* constant. May be NULL. */
  void (*on_signature)(void* user, ferry_str file, uint32_t status, ferry_str account);
} ferry_verify_options;

typedef struct ferry_verify_result {
  uint32_t struct_size;
  size_t finding_count;
  size_t tensor_count;
  size_t checksummed_tensor_count; /* Those whose every byte a recorded checksum covers. */
} ferry_verify_result;

/* Opens a checkpoint and reads all of it. What is wrong with it is a finding; an error means that it could not be
 * examined. `result` may be NULL. */
FERRY_EXPORT ferry_error* ferry_verify(ferry_context* context, const ferry_open_options* source,
                                       const ferry_verify_options* options, ferry_verify_result* result);

typedef struct ferry_sign_options {
  uint32_t struct_size;
  ferry_str private_key;  /* PEM text. */
  ferry_str certificates; /* PEM text: the signer's, then any intermediates. */
  const ferry_setting* settings;
  size_t setting_count;
} ferry_sign_options;

/* Verifies the checksums of a checkpoint that was opened by path, then appends a signature to each of its files.
 * On failure they are as they were. Open it again to use it further. `file_count` may be NULL. */
FERRY_EXPORT ferry_error* ferry_sign(const ferry_checkpoint* checkpoint, const ferry_sign_options* options,
                                     size_t* file_count);

/* ---- Scanning ---- */

typedef struct ferry_scanned_global {
  ferry_str dotted_name;
  uint32_t verdict;
} ferry_scanned_global;

typedef struct ferry_scanned_file {
  uint32_t struct_size;
  ferry_str name;
  const char* format; /* Empty for a file in a folder that is in no known format. */
  const ferry_scanned_global* globals;
  size_t global_count;
  const ferry_error* error; /* Not NULL if it could not be read to its end, so there may be more. */
} ferry_scanned_file;

/* Visits a file, or each file under a folder, with the globals of all its pickles. */
FERRY_EXPORT ferry_error* ferry_scan(ferry_context* context, const ferry_open_options* options,
                                     void (*visit)(void* user, const ferry_scanned_file* file), void* user);

#ifdef __cplusplus
}
#endif
#endif
