/* The embedding API: plugins, limits and the pickle policy. The rules at the top of base.h apply. */
#ifndef FERRY_CONTEXT_H
#define FERRY_CONTEXT_H

#include "ferry/plugin.h"

#ifdef __cplusplus
extern "C" {
#endif

FERRY_EXPORT const char* ferry_version(void);

/* The table that plugins get. Its source and checkpoint functions work on an embedder's checkpoints too. */
FERRY_EXPORT const ferry_host* ferry_get_host(void);

/* An option of a plugin, or a metadata entry. */
typedef struct ferry_setting {
  const char* name;
  const char* value;
} ferry_setting;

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
  uint64_t flags;  /* FERRY_EXTENSION_* */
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

#ifdef __cplusplus
}
#endif
#endif
