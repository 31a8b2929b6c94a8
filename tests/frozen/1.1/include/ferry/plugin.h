/* The plugin ABI: what a shared object gives the core. A plugin says where bytes are; the core moves them.
 *
 * Every callback gets its extension's `self`, may be called from several threads at once, and must not
 * let an exception or a longjmp out. Tables and their strings live until the plugin's `release`. */
#ifndef FERRY_PLUGIN_H
#define FERRY_PLUGIN_H

#include "ferry/host.h"

#ifdef __cplusplus
extern "C" {
#endif

#define FERRY_ABI_VERSION 1

/* ---- Kind "format", revision 1 ---- */

/* A file or folder to probe or load. */
typedef struct ferry_input {
  uint32_t struct_size;
  ferry_str name;             /* Without its folder; empty for memory and streams. */
  const ferry_source* source; /* NULL for a folder. */
  ferry_str head;             /* The file's first bytes, up to 4096. */
  const ferry_str* entries;   /* A folder's files, sorted, with those one level down as "sub/name". */
  size_t entry_count;
  uint32_t is_nested; /* Another format opened it, as one of its parts. */
} ferry_input;

/* The surest probe wins, then the lowest priority number. The core tries suffixes when all say no. */
enum { FERRY_MATCH_NO = 0, FERRY_MATCH_LIKELY = 1, FERRY_MATCH_CERTAIN = 2 };

typedef struct ferry_load_call {
  uint32_t struct_size;
  const ferry_host* host;
  ferry_session* session;
  const ferry_input* input;
  ferry_catalog* catalog; /* NULL in probe. */
} ferry_load_call;

typedef struct ferry_save_call {
  uint32_t struct_size;
  const ferry_host* host;
  ferry_session* session;
  ferry_layout* layout;
  const ferry_checkpoint* checkpoint; /* Already reduced to what the format's traits say it holds. */
  ferry_str name;                     /* Of the file asked for; empty when a folder was. */
  size_t part_count;                  /* Of the plan; 0 for a file that no container asked for. */
  size_t part_index;                  /* Which of them this file is. */
  const ferry_checkpoint* whole;      /* What all of them hold together; else the same as `checkpoint`. */
  /* For a container only: */
  const char* part_format; /* The format that the user chose for the parts, or NULL. */
  const size_t* part_of;   /* [tensor count] The first part that has a box of it. */
  /* Has no tensors. If a folder was asked for, its companions are the files there now, listed one level down. */
  const ferry_checkpoint* destination;
} ferry_save_call;

/* What a format can store. The core carries the rest in the metadata key "ferry.tree", or reports it. */
enum {
  FERRY_HOLDS_METADATA = 1,       /* String values. */
  FERRY_HOLDS_TYPED_METADATA = 2, /* Numbers, booleans and lists too. */
  FERRY_HOLDS_TREE = 4,
  FERRY_HOLDS_TIES = 8,
  FERRY_HOLDS_LOCATIONS = 16,
  FERRY_IS_CONTAINER = 32, /* Writes a folder, or parts in another format. */
  /* The writer is shown the tree and ties although "ferry.tree" carries them, to approximate them for other readers. */
  FERRY_MIRRORS_TREE = 64,
  FERRY_HOLDS_PIECES = 128, /* Of a container: one tensor may be cut among several parts. */
  FERRY_IS_ARCHIVE = 256    /* Wraps files of any format: a format that the user names is that of what is inside. */
};

typedef struct ferry_format {
  uint32_t struct_size;
  uint32_t traits;
  const char* suffixes;         /* Lower case, separated by spaces: ".pt .pth". May be NULL. */
  const char* folder_file_name; /* NULL means "model" and the first suffix. */
  /* NULL, with load, for a format that only writes. */
  ferry_error* (*probe)(void* self, const ferry_load_call* call, uint32_t* match);
  /* Describes the input from its headers, without reading tensor data. */
  ferry_error* (*load)(void* self, const ferry_load_call* call);
  /* Passes every global of every pickle in the input to admit_global. A child that it opens is scanned too. NULL if
   * the format has no pickles. */
  ferry_error* (*scan)(void* self, const ferry_load_call* call);
  /* Describes the output. NULL for a format that only reads. `*writer` is for the next two. */
  ferry_error* (*lay_out)(void* self, const ferry_save_call* call, void** writer);
  /* Runs once the tensors are in place, to patch headers and append trailers. May be NULL. */
  ferry_error* (*finish)(void* writer, const ferry_save_call* call);
  /* Called once for a `*writer` that is not NULL, whatever failed. May be NULL. */
  void (*release_writer)(void* writer);
} ferry_format;

/* ---- Kind "planner", revision 1 ---- */

typedef struct ferry_plan_call {
  uint32_t struct_size;
  const ferry_host* host;
  ferry_session* session;
  ferry_plan* plan;
  const ferry_checkpoint* checkpoint;
  uint64_t max_part_bytes; /* 0 when the user set no limit. */
  uint32_t part_traits;    /* Of the parts' format, if the user chose one. */
} ferry_plan_call;

typedef struct ferry_planner {
  uint32_t struct_size;
  /* Assigns all of every tensor once, or nothing to leave the plan to the next planner. */
  ferry_error* (*plan)(void* self, const ferry_plan_call* call);
} ferry_planner;

/* ---- Kind "policy", revision 1 ---- */

typedef struct ferry_policy {
  uint32_t struct_size;
  /* Python 2 module names arrive in their Python 3 spelling. `name` may hold dots. */
  ferry_error* (*judge)(void* self, ferry_str module, ferry_str name, uint32_t* verdict);
} ferry_policy;

/* ---- Kind "location", revision 1 ---- */

typedef struct ferry_location {
  uint32_t struct_size;
  /* The tagger: writes a NUL-terminated tag if `data` is this location's memory, else leaves `tag` empty. */
  ferry_error* (*tag)(void* self, const void* data, char* tag, size_t capacity);
  /* Copies tagged memory to the host. NULL if the host can address that memory. */
  ferry_error* (*read)(void* self, const void* data, uint64_t offset, void* buffer, size_t size);
  /* The restorer: if the tag is this location's, puts all of `bytes` there and sets `*restored`. */
  ferry_error* (*restore)(void* self, const ferry_host* host, ferry_str tag, const ferry_source* bytes,
                          ferry_buffer* buffer, int* restored);
} ferry_location;

/* ---- Kind "codec", revision 1 ---- */

typedef struct ferry_codec_call {
  uint32_t struct_size;
  const ferry_host* host;
  const ferry_source* input; /* Valid until the stream is released. Cheapest when read in order. */
  int64_t parameter;
} ferry_codec_call;

/* A stream is used by one thread at a time. */
typedef struct ferry_codec {
  uint32_t struct_size;
  ferry_error* (*open_decoder)(void* self, const ferry_codec_call* call, void** stream);
  ferry_error* (*open_encoder)(void* self, const ferry_codec_call* call, void** stream); /* May be NULL. */
  /* Gives the next bytes, at least one unless the stream has ended. */
  ferry_error* (*pull)(void* stream, void* buffer, size_t capacity, size_t* size);
  void (*release_stream)(void* stream);
} ferry_codec;

/* ---- Kind "digest", revision 1 ---- */

typedef struct ferry_digest {
  uint32_t struct_size;
  uint32_t digest_size;
  /* Reads all of `input`, in order, and writes `digest_size` bytes. */
  ferry_error* (*compute)(void* self, const ferry_host* host, const ferry_source* input, void* digest);
} ferry_digest;

/* ---- Kind "transform", revision 1 ---- */

/* A second checkpoint that the user gave to a transform, such as an adapter. Its sources live as long as the result. */
typedef struct ferry_operand {
  const ferry_checkpoint* checkpoint;
  double strength;
  ferry_str name; /* For messages: the path that it was opened by. */
} ferry_operand;

typedef struct ferry_transform_call {
  uint32_t struct_size;
  const ferry_host* host;
  ferry_session* session;
  const ferry_checkpoint* input;
  ferry_catalog* catalog; /* Starts with the input's metadata and tree, and no tensors. */
  ferry_str dtype;        /* What floating-point tensors will be cast to afterwards; empty for no cast. */
  const ferry_operand* operands;
  size_t operand_count;
  /* No cast follows: `dtype` is set only to ask for quantised weights as floats. Since 1.1. */
  uint32_t only_dequantises;
} ferry_transform_call;

/* Transforms run by priority when a checkpoint is edited or saved. */
typedef struct ferry_transform {
  uint32_t struct_size;
  /* Describes the new checkpoint and sets `*applied`, or leaves it 0 to let the input pass. */
  ferry_error* (*apply)(void* self, const ferry_transform_call* call, int* applied);
  /* Names of files, separated by spaces. An operand that is a folder with one of them is opened by that file, and
   * either way has that folder's companions. May be NULL. */
  const char* operand_files;
} ferry_transform;

/* ---- Kind "signer", revision 1. It has the name of the format whose files it signs. ---- */

typedef struct ferry_signer_call {
  uint32_t struct_size;
  const ferry_host* host;
  ferry_session* session;
  const ferry_source* file; /* One whole file of the checkpoint. */
  /* PEM text. For sign: the signer's certificate, then any intermediates. For check: the trusted roots, or none. */
  ferry_str certificates;
  ferry_str private_key; /* PEM text, for sign. */
} ferry_signer_call;

enum {
  FERRY_SIGNATURE_ABSENT = 0,
  FERRY_SIGNATURE_TRUSTED = 1,
  FERRY_SIGNATURE_UNANCHORED = 2, /* It fits the file, but no roots were given to judge the signer by. */
  FERRY_SIGNATURE_REJECTED = 3
};

typedef struct ferry_signer {
  uint32_t struct_size;
  /* Gives the bytes that sign the file when they are appended to it. */
  ferry_error* (*sign)(void* self, const ferry_signer_call* call, ferry_buffer* trailer);
  /* `account` is one line of text: who signed what, or why the signature is rejected. */
  ferry_error* (*check)(void* self, const ferry_signer_call* call, uint32_t* status, ferry_buffer* account);
} ferry_signer;

/* The kinds "store", "executor" and "merge-method" are in store.h, executor.h and merge_method.h. */

/* ---- The plugin ---- */

enum { FERRY_OPTION_READ = 1, FERRY_OPTION_WRITE = 2 };

/* Set by `-i name=value` when reading, `-o name=value` when writing. */
typedef struct ferry_option {
  const char* name;
  const char* values; /* The choices ("little|big"), which the core enforces, or a placeholder ("BYTES"). */
  const char* help;
  uint32_t direction;
} ferry_option;

enum {
  FERRY_EXTENSION_ON_REQUEST = 1, /* A transform, or a format that only reads, that is loaded and run only by name. */
  FERRY_EXTENSION_EACH_CAST = 2, /* An automatic transform that runs again for each new cast, even on its own result. */
  FERRY_EXTENSION_WANTS_FLOATS = 4, /* A transform on request whose input and operands are dequantised first. */
  FERRY_EXTENSION_UNCOMMON = 8 /* A format that only reads, and is loaded and probed only if no other is certain. */
};

typedef struct ferry_extension {
  uint32_t struct_size;
  uint32_t revision; /* Of the kind's table. The core skips kinds and revisions that it does not know. */
  const char* kind;
  const char* name;
  const char* summary;
  int32_t priority; /* Lower goes first. Built-in plugins use 100 and up. */
  const ferry_option* options;
  size_t option_count;
  const void* table;
  void* self;
  uint64_t flags;
} ferry_extension;

typedef struct ferry_plugin {
  uint32_t struct_size;
  uint32_t abi_version; /* FERRY_ABI_VERSION */
  const ferry_extension* const* extensions;
  size_t extension_count;
  void* owner;
  void (*release)(void* owner); /* May be NULL. */
} ferry_plugin;

/* The one symbol that a plugin exports. Called once by each context. A plugin that needs a function beyond
 * `host->struct_size`, or cannot start for another reason, returns an error that says so. */
FERRY_EXPORT ferry_error* ferry_plugin_entry(const ferry_host* host, const ferry_plugin** plugin);

#ifdef __cplusplus
}
#endif
#endif
