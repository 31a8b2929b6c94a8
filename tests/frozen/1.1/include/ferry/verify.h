/* The embedding API: judging files. Verifying, signing, and scanning pickles. */
#ifndef FERRY_VERIFY_H
#define FERRY_VERIFY_H

#include "ferry/checkpoint.h"
#include "ferry/edits.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Verifying and signing ---- */

typedef struct ferry_verify_options {
  uint32_t struct_size;
  uint32_t finite; /* A NaN or an infinity is a finding too. */
  ferry_str trust; /* PEM text of root certificates. If given, each file must be signed under one of them. */
  void* user;
  void (*on_finding)(void* user, const ferry_error* finding);
  /* For each signed file. `status` is a FERRY_SIGNATURE_* constant. May be NULL. */
  void (*on_signature)(void* user, ferry_str file, uint32_t status, ferry_str account);
  /* Globs, as in ferry_edits. With any, only those tensors are read. Since 1.1. */
  ferry_texts includes;
  ferry_texts excludes;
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
