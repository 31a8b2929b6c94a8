/* Kind "merge-method", revision 1: the arithmetic that a recipe's `merge_method` names. The rules of plugin.h apply. */
#ifndef FERRY_MERGE_METHOD_H
#define FERRY_MERGE_METHOD_H

#include "ferry/plugin.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The format that reads a recipe. Ask for it by this name, since it is never found by probing. */
#define FERRY_MERGE_FORMAT "merge"

/* What a method does with the recipe's base model. */
enum {
  FERRY_BASE_AS_MODEL = 0, /* It is one of the models. */
  FERRY_BASE_OPTIONAL = 1,
  FERRY_BASE_REQUIRED = 2
};

enum {
  FERRY_PARAMETER_PER_MODEL = 1, /* Each model has a value of its own. */
  FERRY_PARAMETER_REQUIRED = 2,
  FERRY_PARAMETER_SWITCH = 4 /* It is true or false, which arrive as 1 and 0. */
};

typedef struct ferry_merge_parameter {
  const char* name;
  double fallback;
  uint32_t flags;
} ferry_merge_parameter;

/* One tensor to merge. It has elements, and the sources hold them as dense F32. */
typedef struct ferry_merge_call {
  uint32_t struct_size;
  const ferry_host* host;
  ferry_session* session;
  ferry_catalog* catalog;
  ferry_str name;
  size_t rank;
  const uint64_t* shape;
  const ferry_source* base; /* NULL if there is none, or if it is one of the models. */
  size_t model_count;
  const ferry_source* const* models;
  const uint64_t* seeds; /* [model_count] They depend only on the user's seed, the model and the tensor. */
  const double* values;  /* [parameter_count][model_count] */
  /* If every input is BF16: the same values in that type, which is quicker to read. The base comes first, if there is
   * one, and then the models. Otherwise NULL. */
  const ferry_source* const* as_bf16;
} ferry_merge_call;

typedef struct ferry_merge_method {
  uint32_t struct_size;
  uint32_t base;       /* FERRY_BASE_* */
  size_t least_models; /* These two do not count a base that is given apart. */
  size_t most_models;  /* 0 means any number. */
  const ferry_merge_parameter* parameters;
  size_t parameter_count;
  /* Gives the merged values as dense F32, to be computed when they are read. It may give one of the call's sources. */
  ferry_error* (*merge)(void* self, const ferry_merge_call* call, const ferry_source** merged);
} ferry_merge_method;

#ifdef __cplusplus
}
#endif
#endif
