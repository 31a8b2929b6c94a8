/* Kind "store", revision 1: files behind a URL. A store has the name of the scheme that it serves. The rules at the
 * top of plugin.h apply. */
#ifndef FERRY_STORE_H
#define FERRY_STORE_H

#include "ferry/plugin.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ferry_store_call {
  uint32_t struct_size;
  const ferry_host* host;
  ferry_session* session;
  ferry_str url;
} ferry_store_call;

typedef struct ferry_stored_file {
  uint32_t struct_size;
  uint64_t size;
  ferry_str version; /* Changes when the content does. May be empty. Lives until release. */
  void* self;
  /* Reads exactly `size` bytes, within bounds. Called from many threads at once. Fails if the file has changed. */
  ferry_error* (*read)(void* self, uint64_t offset, void* buffer, size_t size);
  void (*release)(void* self);
} ferry_stored_file;

typedef struct ferry_store {
  uint32_t struct_size;
  /* Fills `file` and sets `*found`, or leaves that 0 if there is no file at the URL. */
  ferry_error* (*open)(void* self, const ferry_store_call* call, ferry_stored_file* file, int* found);
  /* Visits all files under the URL, as "sub/name", and sets `*found` if it is a folder. May be NULL. */
  ferry_error* (*list)(void* self, const ferry_store_call* call, void (*visit)(void* user, ferry_str name), void* user,
                       int* found);
} ferry_store;

#ifdef __cplusplus
}
#endif
#endif
