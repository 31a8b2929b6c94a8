/* The embedding API: comparing two checkpoints, and statistics and digests of their tensors. The rules at the top of
 * base.h apply. All three functions read in parallel within the memory budget, verify the checksums that they touch,
 * and may run on several threads at once. Their callbacks run on the calling thread. */
#ifndef FERRY_COMPARE_H
#define FERRY_COMPARE_H

#include "ferry/edits.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
  FERRY_COMPARED_NOTHING = 0, /* A side lacks the tensor or its data, the shapes differ, or the dtypes cannot meet. */
  FERRY_COMPARED_NUMBERS = 1,
  FERRY_COMPARED_BYTES = 2 /* Nothing can compute on the dtype, so the counts are of bytes and there are no errors. */
};

/* What was found for one name. A quantised weight is paired by its plain name, and compared by its real values. */
typedef struct ferry_comparison {
  uint32_t struct_size;
  uint32_t matches;
  uint32_t compared; /* FERRY_COMPARED_* */
  ferry_str name;    /* Lives as long as both checkpoints. */
  size_t first;      /* Its index in that checkpoint, or FERRY_NO_TENSOR. */
  size_t second;
  uint64_t differing_count;  /* Elements outside the tolerance. */
  uint64_t not_finite_count; /* Those of them with a NaN or an infinity on a side. They count for neither error. */
  double absolute_error;     /* The largest |first - second|. */
  double relative_error;     /* The largest |first - second| / |second|; infinite where only the second is 0. */
  /* Since 1.1, and over the elements that are finite on both sides. If none differs, they are 0, 0 and 1. */
  double difference_norm; /* The Euclidean norm of first - second. */
  double second_norm;
  double cosine;           /* Of the angle between the two; 0 if one is all zeros. */
  uint64_t compared_count; /* Since 1.1: the elements or bytes that `differing_count` is out of. */
} ferry_comparison;

/* Two elements agree if |first - second| <= atol + rtol * |second|, or both are NaN, or the same infinity. */
typedef struct ferry_compare_options {
  uint32_t struct_size;
  /* Tensors whose values agree match, whatever their dtypes. The scales of quantised weights are not visited. */
  uint32_t ignore_dtypes;
  double atol;
  double rtol;
  void* user;
  /* Once all is read: gets each name of the first checkpoint in order, then those that only the second has. */
  ferry_error* (*visit)(void* user, const ferry_comparison* comparison);
  /* Returning non-zero cancels. May be NULL. */
  int (*on_progress)(void* user, uint64_t done_bytes, uint64_t total_bytes);
  /* Globs, as in ferry_edits, but each has to match on one side only. Since 1.1. */
  ferry_texts includes;
  ferry_texts excludes;
} ferry_compare_options;

/* Runs with the threads and memory of the first checkpoint's context. */
FERRY_EXPORT ferry_error* ferry_compare(const ferry_checkpoint* first, const ferry_checkpoint* second,
                                        const ferry_compare_options* options);

enum { FERRY_HISTOGRAM_BINS = 12 };

/* What the values of a tensor are like. All but the first two counts leave out NaNs and infinities. */
typedef struct ferry_statistics {
  uint32_t struct_size;
  size_t tensor;
  uint64_t nan_count;
  uint64_t infinity_count;
  uint64_t zero_count;
  double least;
  double most;
  double mean;
  double deviation;                         /* The standard deviation of them all, not that of a sample. */
  uint64_t histogram[FERRY_HISTOGRAM_BINS]; /* Bins of one width, from `least` to `most`. */
} ferry_statistics;

typedef struct ferry_statistics_options {
  uint32_t struct_size;
  void* user;
  /* Once all is read: gets each tensor that holds real numbers, in order. Quantised weights are dequantised. */
  ferry_error* (*visit)(void* user, const ferry_statistics* statistics);
  /* Returning non-zero cancels. May be NULL. */
  int (*on_progress)(void* user, uint64_t done_bytes, uint64_t total_bytes);
} ferry_statistics_options;

/* Since 1.1. */
FERRY_EXPORT ferry_error* ferry_get_statistics(const ferry_checkpoint* checkpoint,
                                               const ferry_statistics_options* options);

typedef struct ferry_sha256 {
  unsigned char bytes[32];
} ferry_sha256;

typedef struct ferry_hash_options {
  uint32_t struct_size;
  ferry_sha256* tensors; /* [tensor count] Receives the SHA-256 of each tensor's dense bytes. May be NULL. */
  void* user;
  /* Returning non-zero cancels. May be NULL. */
  int (*on_progress)(void* user, uint64_t done_bytes, uint64_t total_bytes);
} ferry_hash_options;

/* A digest of the names, dtypes, shapes and values, whatever their format, order and sharding. It is the SHA-256 of,
 * for each tensor in the byte order of the names: the name's length, the name, the dtype name's length, the dtype name,
 * the rank, each extent, and the tensor's own SHA-256. Numbers are 8 bytes, little-endian. `options` may be NULL. */
FERRY_EXPORT ferry_error* ferry_hash(const ferry_checkpoint* checkpoint, const ferry_hash_options* options,
                                     ferry_sha256* digest);

#ifdef __cplusplus
}
#endif
#endif
