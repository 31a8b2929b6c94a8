/* Selecting, renaming, folding and casting tensors. An edit gives a new checkpoint, whose values are worked out only
 * when it is read, sliced or saved. */
#ifndef FERRY_EDITS_H
#define FERRY_EDITS_H

#include "ferry/checkpoint.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ferry_texts {
  const char* const* items;
  size_t count;
} ferry_texts;

/* Every match of `pattern` (RE2's syntax) in a name is replaced. In `replacement`, \1 to \9 stand for its groups. */
typedef struct ferry_rename {
  const char* pattern;
  const char* replacement;
} ferry_rename;

/* A second checkpoint for a transform, such as a LoRA adapter. Set `path` or `checkpoint`. */
typedef struct ferry_edit_operand {
  const char* path; /* As for ferry_open. One that is given several times is opened once. */
  const ferry_checkpoint* checkpoint;
  double strength; /* With 0 the operand is left out, and not opened. */
} ferry_edit_operand;

/* A transform plugin that runs on request. It is left out if it has operands and all of them are. Naming an automatic
 * one only gives it options: it still runs once, in its usual place. */
typedef struct ferry_edit_step {
  const char* transform;
  const ferry_edit_operand* operands;
  size_t operand_count;
} ferry_edit_step;

typedef struct ferry_settings {
  const ferry_setting* items;
  size_t count;
} ferry_settings;

/* The transform that folds `adapters` in. A plugin can override it by taking this name. */
#define FERRY_ADAPTER_TRANSFORM "lora"
/* Likewise the transform that changes layouts and applies maps, and the one that the writing option "quantize" runs. */
#define FERRY_LAYOUT_TRANSFORM "layout"
#define FERRY_QUANTISE_TRANSFORM "quantise"

/* As a `layout`, it leaves the names alone, even where saving would apply the layout that the destination needs. */
#define FERRY_KEEP_LAYOUT "keep"

enum { FERRY_OVERFLOW_ERROR = 0, FERRY_OVERFLOW_SATURATE = 1, FERRY_OVERFLOW_INFINITY = 2 };

/* The edits apply in this order: includes and excludes, stripped prefixes, renames, the added prefix, `from_map`,
 * transforms, `map`, the layout, ties, the cast, metadata. Each sees the names that the earlier ones leave. A glob,
 * prefix or pattern that matches nothing is an error. In a glob, `*` stands for any text and `?` for one byte. Zero or
 * NULL in a field means no such edit. */
typedef struct ferry_edits {
  uint32_t struct_size;
  ferry_texts includes; /* Globs. If there are any, only the tensors that match one are taken. */
  ferry_texts excludes;
  ferry_texts stripped_prefixes;
  const ferry_rename* renames;
  size_t rename_count;
  const char* added_prefix;
  /* The automatic transforms run here, and dequantise if there is a `dtype`. */
  const ferry_edit_operand* adapters; /* Folded in by FERRY_ADAPTER_TRANSFORM. */
  size_t adapter_count;
  const ferry_edit_step* steps;
  size_t step_count;
  uint32_t drop_ties;   /* Keep one name of each tied tensor, and record the others when it is saved. */
  uint32_t cast_all;    /* Narrow scales, and the F32 tensors of a mostly 16-bit checkpoint, too. */
  const char* dtype;    /* Cast floating-point tensors to this. It replaces the cast of an earlier edit. */
  ferry_texts kept;     /* Globs for tensors that are not to be cast. */
  uint32_t on_overflow; /* FERRY_OVERFLOW_*: for a finite value that is too large for its new type. */
  const ferry_setting* metadata;
  size_t metadata_count;
  /* Writing options, for the transforms ("lora-unmatched"). The others are ignored, so a save's list will do. */
  const ferry_setting* settings;
  size_t setting_count;
  /* [step_count] Options for each step alone, which win over `settings`. May be NULL. Since 1.1. */
  const ferry_settings* step_settings;
  /* These four are since 1.1 too. */
  const char* layout;      /* The layout to convert to, such as "hf". */
  const char* from_layout; /* The one that the checkpoint is in, if it is not to be detected. */
  const char* map;         /* The path of a map file to apply. */
  const char* from_map;    /* The path of one to apply in reverse. */
} ferry_edits;

/* Safe from many threads. The result keeps alive what it needs of `checkpoint` and of the operands, which stay as they
 * are. An automatic transform that changed it does not run on it again. Tensor data is read only to confirm ties that
 * the file records but does not share. */
FERRY_EXPORT ferry_error* ferry_edit(const ferry_checkpoint* checkpoint, const ferry_edits* edits,
                                     ferry_checkpoint** edited);

#ifdef __cplusplus
}
#endif
#endif
