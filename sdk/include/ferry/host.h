/* What the core does for a plugin. A plugin links no symbol of the core: each call hands it this table.
 * The table lives as long as the plugin is loaded. */
#ifndef FERRY_HOST_H
#define FERRY_HOST_H

#include "ferry/base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* These handles are valid during the call that received them, on that call's thread. */
typedef struct ferry_session ferry_session; /* Options, limits, policy and notices. */
typedef struct ferry_catalog ferry_catalog; /* The checkpoint that a loader is describing. */
typedef struct ferry_layout ferry_layout;   /* The files that a writer is describing. */
typedef struct ferry_plan ferry_plan;       /* The parts that a planner is filling. */

/* One file of a layout. Valid from the writer's lay_out to the end of its finish. */
typedef struct ferry_output ferry_output;

enum {
  FERRY_LIMIT_HEADER_BYTES = 0, /* Of one header, index or set of plain values. */
  FERRY_LIMIT_TENSORS = 1,
  FERRY_LIMIT_RANK = 2,
  FERRY_LIMIT_DEPTH = 3,    /* Of nested containers. */
  FERRY_LIMIT_OBJECTS = 4,  /* In one pickle or tree, counting each use of a shared one. */
  FERRY_LIMIT_EXPANSION = 5 /* Tensor bytes per input byte, beyond the first GiB. */
};

typedef struct ferry_checksum {
  uint32_t struct_size;
  const char* algorithm; /* "crc32" (zlib's) or "crc32c", in 4 little-endian bytes, or a digest plugin's name. */
  ferry_str expected;
  ferry_str label; /* For the error: "record 'data/3'". */
} ferry_checksum;

/* Bytes that a plugin works out on demand. */
typedef struct ferry_computed {
  uint32_t struct_size;
  uint64_t size;
  const ferry_source* const* inputs; /* What it reads; a conversion verifies their checksums. */
  size_t input_count;
  void* self;
  /* Called from many threads at once, within bounds, for as long as the checkpoint lives. */
  ferry_error* (*read)(void* self, uint64_t offset, void* buffer, size_t size);
  void (*release)(void* self); /* Called once, also when source_compute fails. May be NULL. */
} ferry_computed;

/* A run of a tensor's elements to compute or to measure, and the memory for that. */
typedef struct ferry_tile {
  uint32_t struct_size;
  uint32_t pass; /* When measuring: which pass this is, counted from 0. */
  uint64_t first;
  size_t count;
  void* out; /* Aligned for the dtype. When measuring: `partial_bytes` of zeros, aligned for any type. */
  size_t out_bytes;
  void* scratch; /* Aligned for any type, and not cleared. */
  size_t scratch_bytes;
} ferry_tile;

enum { FERRY_TILED_REREAD = 1 /* Its bytes are read many times, so tiles stay cached while there is room. */ };

/* A tensor's elements that a plugin computes a tile at a time. The core aligns reads to tiles, caches the tiles that a
 * read cuts through, and keeps that cache within the memory budget. */
typedef struct ferry_tiled {
  uint32_t struct_size;
  uint32_t flags;
  ferry_dtype dtype;
  uint64_t element_count;
  uint64_t tile_elements; /* What can only be computed together: whole blocks of the dtype. The last may be shorter. */
  uint64_t scratch_bytes; /* For each tile that one call computes. */
  /* Passes over all elements that must end before any is computed, as for a norm. They run on the first read. */
  uint64_t pass_count;
  uint64_t pass_tile_elements; /* If this does not depend on the budget, neither does the result. */
  uint64_t pass_scratch_bytes;
  uint64_t partial_bytes;            /* Of what `measure` finds in one tile. */
  const ferry_source* const* inputs; /* What it reads; a conversion verifies their checksums. */
  size_t input_count;
  void* self;
  /* Fills `out` for one tile or several in a row. Called from many threads at once. */
  ferry_error* (*compute)(void* self, const ferry_tile* tile);
  /* Fills `out` with a tile's partial result. Called from many threads at once. May be NULL if there is no pass. */
  ferry_error* (*measure)(void* self, const ferry_tile* tile);
  /* Takes in the partial result in `out`. Called once for each tile, in order, and by one thread at a time. */
  ferry_error* (*combine)(void* self, const ferry_tile* tile);
  void (*release)(void* self); /* Called once, also when source_tiled fails. May be NULL. */
  /* Fills `out` with what `compute` gives, rounded to BF16 with ties to even, which saves the core a cast. A value that
   * is not finite may be given as any that is not. The core looks for those, unless `all_finite` is set to 1.
   * May be NULL, and needs the dtype F32 and tiles of one element. */
  ferry_error* (*compute_bf16)(void* self, const ferry_tile* tile, int* all_finite);
} ferry_tiled;

typedef struct ferry_budget {
  uint32_t struct_size;
  uint32_t threads;
  uint64_t memory_bytes; /* The whole budget, as --memory gives it. */
  uint64_t thread_bytes; /* What one call of a computation may use for its tile and scratch memory. */
} ferry_budget;

/* What a transform did to a tensor, for the report. */
enum {
  FERRY_ACTION_TRANSFORMED = 1, /* Anything that has no word of its own. */
  FERRY_ACTION_DEQUANTISED = 2,
  FERRY_ACTION_FOLDED = 4,
  FERRY_ACTION_REARRANGED = 8, /* The same values, cut, joined or in another order. */
  FERRY_ACTION_QUANTISED = 16
};

typedef struct ferry_codec_step {
  const char* codec; /* The name of a codec plugin. */
  int64_t parameter; /* The codec's own: a level, an element size. */
} ferry_codec_step;

/* How a tensor is to be stored. */
typedef struct ferry_storing {
  uint32_t struct_size;
  const char* checksum;          /* An algorithm to run over the stored bytes, or NULL. */
  const ferry_codec_step* steps; /* Applied in order. */
  size_t step_count;
  double max_ratio;       /* Store it plain if encoded size / plain size is above this; 0 means never. */
  const uint64_t* origin; /* With `extent`, stores only that box of the tensor. NULL means all of it. */
  const uint64_t* extent;
} ferry_storing;

/* Where and how a tensor was stored. */
typedef struct ferry_extent {
  uint32_t struct_size;
  uint32_t encoded; /* Whether the codec steps were kept. */
  uint64_t offset;
  uint64_t size;
  ferry_str checksum; /* Valid until finish returns. */
} ferry_extent;

/* A box of a tensor in one part of a plan. The arrays have the tensor's rank. */
typedef struct ferry_piece {
  uint32_t struct_size;
  size_t tensor;
  const uint64_t* origin;
  const uint64_t* extent;
} ferry_piece;

typedef struct ferry_part {
  uint32_t struct_size;
  ferry_str name; /* The file name that the planner asked for, or empty. */
  size_t piece_count;
} ferry_part;

#define FERRY_UNKNOWN_SIZE UINT64_MAX

typedef struct ferry_format_identity {
  uint32_t struct_size;
  uint32_t traits; /* FERRY_HOLDS_* flags. */
  const char* name;
  const char* folder_file_name; /* Its file's name in a model folder: "model.safetensors". */
} ferry_format_identity;

/* A model that the user has named, for `open_model`. */
typedef struct ferry_model_request {
  uint32_t struct_size;
  ferry_str path;    /* Or a URL. */
  ferry_str root;    /* If it is empty and one subtree looks like the weights, that one is taken. */
  ferry_str adapter; /* The path of a LoRA adapter to fold in, or empty. */
  /* An earlier result. The model gets its layout, and its config if it has none. NULL gives the layout that a model
   * folder needs. */
  const ferry_checkpoint* like;
} ferry_model_request;

/* A file that lies within another. */
typedef struct ferry_member {
  ferry_str name; /* With '/' between its parts. It may not lead out of the folder. */
  const ferry_source* source;
} ferry_member;

struct ferry_merge_method; /* See merge_method.h. */

typedef struct ferry_host {
  uint32_t struct_size;

  /* ---- Session ---- */

  /* Returns 0 if the user did not set this declared option. The value lives as long as the session. */
  int (*option)(ferry_session* session, const char* name, ferry_str* value);
  uint64_t (*limit)(ferry_session* session, uint32_t which);
  /* Fails, naming `what` and the remedy, if `amount` is above the limit. */
  ferry_error* (*check_limit)(ferry_session* session, uint32_t which, uint64_t amount, const char* what);
  void (*notice)(ferry_session* session, uint32_t level, ferry_str text);
  /* Asks the policies about a global met in a pickle. Fails if the file must be refused. */
  ferry_error* (*admit_global)(ferry_session* session, ferry_str module, ferry_str name, uint32_t* verdict);
  /* Whether the user asked for this dotted name to be allowed, and no policy denies it. */
  int (*user_allows)(ferry_session* session, ferry_str dotted_name);
  /* Finds the writable format with this name, or for this file name's suffix. Returns 0 if there is none.
   * The names live as long as the session. */
  int (*find_format)(ferry_session* session, ferry_str name, ferry_format_identity* format);
  /* Whether the input is being verified. A loader may then look for flaws that take more than headers to find. */
  int (*is_verifying)(ferry_session* session);

  /* ---- Sources. All are thread-safe. ---- */

  uint64_t (*source_size)(const ferry_source* source);
  /* Of the file that its bytes come from; empty if there is none. Lives as long as the source. */
  ferry_str (*source_name)(const ferry_source* source);
  /* Reads exactly `size` bytes. Checksums are not consulted. */
  ferry_error* (*source_read)(const ferry_source* source, uint64_t offset, void* buffer, size_t size);
  /* Says that a range will be read soon, so that a distant source can fetch several at once. */
  void (*source_expect)(const ferry_source* source, uint64_t offset, uint64_t size);
  /* Checks the checksums of the source and of the windows that it lies in, now. For headers. */
  ferry_error* (*source_verify)(const ferry_source* source);
  /* A range of a source. A conversion that touches it verifies `checksum`, which may be NULL. */
  ferry_error* (*source_window)(const ferry_source* source, uint64_t offset, uint64_t size,
                                const ferry_checksum* checksum, const ferry_source** window);
  /* The output of a codec, which must be exactly `size` bytes. Nothing is decoded until it is read, unless
   * `size` is FERRY_UNKNOWN_SIZE: then all of it is decoded now, to learn it. */
  ferry_error* (*source_decode)(const ferry_source* source, const ferry_codec_step* step, uint64_t size,
                                const ferry_source** decoded);
  ferry_error* (*source_compute)(ferry_catalog* catalog, const ferry_computed* computed, const ferry_source** source);

  /* ---- Checkpoints. Results live as long as the checkpoint. ---- */

  size_t (*tensor_count)(const ferry_checkpoint* checkpoint);
  size_t (*find_tensor)(const ferry_checkpoint* checkpoint, ferry_str name); /* Or FERRY_NO_TENSOR. */
  ferry_error* (*get_tensor)(const ferry_checkpoint* checkpoint, size_t index, ferry_tensor* tensor);
  ferry_error* (*get_chunk)(const ferry_checkpoint* checkpoint, size_t tensor, size_t index, ferry_chunk* chunk);
  /* A tensor's values as dense, row-major, little-endian bytes. */
  ferry_error* (*get_tensor_source)(const ferry_checkpoint* checkpoint, size_t index, const ferry_source** source);
  /* A file such as "config.json" in the model folder that it was read from. Gives NULL if there is none. */
  ferry_error* (*open_companion)(const ferry_checkpoint* checkpoint, ferry_str name, const ferry_source** source);
  /* Visits the sorted names of all files under that folder, as "sub/name". */
  ferry_error* (*list_companions)(const ferry_checkpoint* checkpoint, void (*visit)(void* user, ferry_str name),
                                  void* user);
  /* That folder's own name; empty if there is none. */
  ferry_str (*folder_name)(const ferry_checkpoint* checkpoint);
  /* A dict with string keys. */
  ferry_error* (*get_metadata)(const ferry_checkpoint* checkpoint, const ferry_value** metadata);
  /* A null value if the checkpoint is only its named tensors. */
  ferry_error* (*get_tree)(const ferry_checkpoint* checkpoint, const ferry_value** tree);

  /* ---- Loading. Arguments are copied. ---- */

  /* Returns 0 for a name that the user's choice of root will drop. A loader for which finding a tensor's bytes is
   * work may then add it as FERRY_TENSOR_NO_DATA. */
  int (*wants_tensor)(ferry_catalog* catalog, ferry_str name);
  ferry_error* (*add_tensor)(ferry_catalog* catalog, const ferry_tensor* tensor, size_t* index);
  /* The core checks bounds now, and that the chunks cover each tensor exactly when the loader returns. */
  ferry_error* (*add_chunk)(ferry_catalog* catalog, size_t tensor, const ferry_chunk* chunk);
  /* Checks that now, for a loader that can add what it knows to the error. */
  ferry_error* (*check_coverage)(ferry_catalog* catalog);
  /* Adds a tensor of a child, or of a transform's input or operand, as it is but for its name. */
  ferry_error* (*copy_tensor)(ferry_catalog* catalog, const ferry_checkpoint* from, size_t index, ferry_str name);
  /* Replaces or adds a companion file. `content` NULL removes it. */
  ferry_error* (*set_companion)(ferry_catalog* catalog, ferry_str name, const ferry_str* content);
  ferry_error* (*set_metadata)(ferry_catalog* catalog, ferry_str key, const ferry_value* value);
  ferry_error* (*remove_metadata)(ferry_catalog* catalog, ferry_str key);
  ferry_error* (*set_tree)(ferry_catalog* catalog, const ferry_value* tree);
  /* Opens a file in the input folder, or beside the input file. The name cannot leave that folder. */
  ferry_error* (*open_file)(ferry_catalog* catalog, ferry_str name, const ferry_source** source);
  /* Loads a source as a checkpoint, by probing if `format` is NULL. Its sources outlive close_child,
   * which must be called before the loader returns. */
  ferry_error* (*open_child)(ferry_catalog* catalog, const ferry_source* source, ferry_str name, const char* format,
                             const ferry_checkpoint** child);
  void (*close_child)(const ferry_checkpoint* child);
  /* For a container with nothing of its own: loads this subfolder in the input's place, companions and all. */
  ferry_error* (*load_subfolder)(ferry_catalog* catalog, ferry_str name);

  /* ---- Planning ---- */

  /* Puts a box of a tensor at the end of a part; `origin` and `extent` NULL mean all of it. A tensor's boxes must
   * cover it exactly, one to a part at most. Parts count from 0. Giving any box asks for a container that holds pieces;
   * otherwise no part may be left empty. */
  ferry_error* (*assign)(ferry_plan* plan, size_t part, size_t tensor, const uint64_t* origin, const uint64_t* extent);
  /* Asks for a part's file name, which a container may decline. */
  ferry_error* (*name_part)(ferry_plan* plan, size_t part, ferry_str name);

  /* ---- Writing. A file is described from its first byte to its last. ---- */

  /* For a container: the plan. The results live until finish returns. */
  ferry_error* (*get_part)(const ferry_layout* layout, size_t index, ferry_part* part);
  ferry_error* (*get_piece)(const ferry_layout* layout, size_t part, size_t index, ferry_piece* piece);
  /* Files become visible in the order of their creation, so create an index last. When a folder was asked for, the
   * name may have subfolders. */
  ferry_error* (*create_file)(ferry_layout* layout, ferry_str name, ferry_output** output);
  /* Has another format write one part of the plan, with `metadata` (a dict, or NULL) added. It sees each box
   * as a whole tensor. */
  ferry_error* (*write_part)(ferry_layout* layout, size_t part, const char* format, ferry_str name,
                             const ferry_value* metadata);
  /* For a container that does not use its plan: has the tensors under a dotted path written as a checkpoint of their
   * own, without that path and with `metadata` (a dict). They are planned anew, and the container is called for `name`.
   */
  ferry_error* (*write_subtree)(ferry_layout* layout, ferry_str root, ferry_str name, const ferry_value* metadata);
  /* The checkpoint that opens by this file name, if the destination has one, is being replaced. With `*`, the
   * name is a pattern for the files of one. */
  ferry_error* (*supersede)(ferry_layout* layout, ferry_str name);
  /* Fails in lay_out after a tensor with codec steps, whose size is not known yet. */
  ferry_error* (*output_size)(const ferry_output* output, uint64_t* size);
  /* `data` NULL appends zeros. */
  ferry_error* (*append_bytes)(ferry_output* output, const void* data, uint64_t size);
  /* In lay_out only: appends a copy of all of a source, such as a companion. */
  ferry_error* (*append_source)(ferry_output* output, const ferry_source* source);
  /* In lay_out only. `storing` may be NULL. Extents count from 0 within their file. */
  ferry_error* (*append_tensor)(ferry_output* output, size_t tensor, const ferry_storing* storing, size_t* extent);
  /* The next three are for finish only. */
  ferry_error* (*get_extent)(const ferry_output* output, size_t index, ferry_extent* extent);
  ferry_error* (*patch)(ferry_output* output, uint64_t offset, const void* data, size_t size);
  /* Reads a range back and digests it. The result is valid until the next call on this output. */
  ferry_error* (*digest_range)(ferry_output* output, const char* algorithm, uint64_t offset, uint64_t size,
                               ferry_str* digest);

  /* ---- Computing. Thread-safe. ---- */

  /* Converts `count` values among F64, F32, F16 and BF16, rounding to nearest even. Fails if a finite value would
   * become infinite. The two ranges must not overlap. */
  ferry_error* (*cast_floats)(ferry_str from, ferry_str to, const void* in, size_t count, void* out);
  /* Fails if the job that this thread works for was cancelled, and lets it show progress. For long loops. */
  ferry_error* (*poll)(void);

  /* ---- Transforming. Since 1.1, as is `poll`. ---- */

  ferry_error* (*get_budget)(ferry_session* session, ferry_budget* budget);
  /* The dense values of an F64, F32, F16 or BF16 tensor in one of those types. A cast that is pending is skipped, so
   * nothing is rounded twice. If `dtype` has no name, it is set to the type that they are stored in. */
  ferry_error* (*get_float_source)(const ferry_checkpoint* checkpoint, size_t index, ferry_dtype* dtype,
                                   const ferry_source** source);
  /* The dense bytes of a tensor that is not added, from chunks that cover it. Floats are cast if `dtype` is not empty.
   */
  ferry_error* (*source_gather)(ferry_catalog* catalog, const ferry_tensor* tensor, const ferry_chunk* const* chunks,
                                size_t chunk_count, ferry_str dtype, const ferry_source** source);
  ferry_error* (*source_tiled)(ferry_catalog* catalog, const ferry_tiled* tiled, const ferry_source** source);
  /* Opens a path or URL that the user gave in an option, never one from a file. Resuming checks its bytes. */
  ferry_error* (*open_named)(ferry_catalog* catalog, ferry_str path, const ferry_source** source);
  /* Gives an added tensor of floats another float type. The values are rounded once, to the last type that they get. */
  ferry_error* (*round_tensor)(ferry_catalog* catalog, size_t tensor, ferry_str dtype);
  /* Says that an added tensor's dtype is final, so that the user's cast passes it by. */
  ferry_error* (*fix_dtype)(ferry_catalog* catalog, size_t tensor);
  /* Says that an added tensor comes from a tensor of the transform's input, by FERRY_ACTION_* or, with 0, unchanged.
   * Call it for each such input; copy_tensor does so itself. Without a call, a tensor comes from the input's of the
   * same name. If it differs from that one, it counts as transformed, or where there are operands as folded and is
   * then rounded to that one's float type. */
  ferry_error* (*derive)(ferry_catalog* catalog, size_t tensor, size_t input_tensor, uint32_t actions);

  /* ---- Loading what may be only a part of a checkpoint. Since 1.1. ---- */

  /* Keeps an added tensor listed, but fails whatever needs its data, with this cause and hint. The user may still leave
   * it out. `name` NULL means every tensor so far. Call it after the last add_chunk; the first cause stays. */
  ferry_error* (*refuse_reading)(ferry_catalog* catalog, const ferry_str* name, ferry_str cause, ferry_str hint);
  /* Whether this format was asked for by name, by the user or in open_child, and not found by probing. */
  int (*is_format_named)(ferry_catalog* catalog);
  /* Of the folder that the input lies in; empty if there is none. Lives as long as the session. */
  ferry_error* (*input_folder_name)(ferry_catalog* catalog, ferry_str* name);
  /* Whether that folder has this file, which is not opened. After a leading "../", the folder above it. */
  ferry_error* (*has_neighbour)(ferry_catalog* catalog, ferry_str name, int* found);
  /* The model in the folder that the user takes companions from, for close_child. Gives NULL if there is none, or none
   * that can be read. Its sources do not outlive it. */
  ferry_error* (*open_reference)(ferry_catalog* catalog, const ferry_checkpoint** reference);

  /* ---- Transforming as a part of saving. Since 1.1. ---- */

  /* The format that will hold the tensors; empty in an edit, and where a model folder chooses. Lives as long as the
   * session. */
  ferry_str (*output_format)(ferry_session* session);
  /* Whether a report will be made once the tensors are written. */
  int (*is_reporting)(ferry_session* session);
  /* Tells the report how far an added tensor is from the values that it stands for. `error` holds one F64: the RMS of
   * the differences over that of the values. It is read only for such a report, and from any thread. */
  ferry_error* (*report_error)(ferry_catalog* catalog, size_t tensor, const ferry_source* error);

  /* ---- Saving. Since 1.1. ---- */

  /* Opens one of a checkpoint's companions as a checkpoint, for close_child, and gives no notices. It is for comparing
   * with the weights that a config came with. Gives NULL if there is no such file. */
  ferry_error* (*open_companion_checkpoint)(const ferry_checkpoint* checkpoint, ferry_str name,
                                            const ferry_checkpoint** companion);

  /* ---- Loading what is made of other checkpoints. Since 1.1. ---- */

  /* Says in a few words what an added tensor is computed from, for listings and reports. */
  ferry_error* (*explain)(ferry_catalog* catalog, size_t tensor, ferry_str made_from);
  /* Opens a model with its weights dequantised, for close_child. Its sources live as long as the catalog's checkpoint.
   * It can reach any path, so only the format that the user asked for by name may call it. The session's options go
   * for the model too, and those of the adapters' transform for its adapter, if the caller declares them. */
  ferry_error* (*open_model)(ferry_catalog* catalog, const ferry_model_request* request,
                             const ferry_checkpoint** model);
  /* Gives the catalog all companions of a result of open_model. If the user has named a folder of companions, it gets
   * those instead, and `named` is a checkpoint with nothing but them, for close_child. Otherwise `named` is NULL. */
  ferry_error* (*take_companions)(ferry_catalog* catalog, const ferry_checkpoint* model,
                                  const ferry_checkpoint** named);
  /* Fails, listing the choices, if there is none of that name. The results live as long as the context. */
  ferry_error* (*find_merge_method)(ferry_session* session, ferry_str name, struct ferry_merge_method* method,
                                    void** self);
  /* For an archive: from now on these files are the input's folder, for open_file and for children. Of two with one
   * name the later counts. Called from `scan`, it has each of them scanned as a file of its own. */
  ferry_error* (*mount_files)(ferry_catalog* catalog, const ferry_member* members, size_t count);
  /* Loads one of those files in the input's place, by probing if `format` is NULL. A name that is empty or ends in '/'
   * is that of a folder; if `format` is NULL, the checkpoint under it is loaded, or the one that the user's root names.
   * Nothing else may be added to the catalog. */
  ferry_error* (*load_instead)(ferry_catalog* catalog, ferry_str name, const char* format);
} ferry_host;

#ifdef __cplusplus
}
#endif
#endif
