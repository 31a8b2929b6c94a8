/* Kind "store", revision 1: files behind a URL. A store has the name of the scheme that it serves. It answers one
 * range at a time; the core decides which ranges, caches them and keeps several in flight. The rules at the top of
 * plugin.h apply. No message may show a password, a token or a query string. */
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
  /* These three stay valid until the folder is released. */
  void* user;
  /* From within any call but a read. */
  void (*warn)(void* user, ferry_str text);
  /* Ask it about once a second while waiting, on the thread of the call, and fail as cancelled if it is not 0. */
  int (*should_stop)(void* user);
} ferry_store_call;

typedef struct ferry_stored_file {
  uint32_t struct_size;
  uint64_t size;
  ferry_str version; /* Changes when the content does; empty if that cannot be known. Lives until release. */
  void* self;
  /* Reads exactly `size` bytes, within bounds. Called from many threads at once. Fails if the file has changed. */
  ferry_error* (*read)(void* self, uint64_t offset, void* buffer, size_t size);
  void (*release)(void* self); /* Comes before its folder's. May be NULL. */
} ferry_stored_file;

/* The folder that a URL names, or that holds the file that it names. Its calls come one at a time, but while its
 * files are being read. Names are relative, with '/' between their parts, and are not escaped. */
typedef struct ferry_stored_folder {
  uint32_t struct_size;
  uint32_t most_reads; /* How many may be in flight at once; 0 means 8. */
  ferry_str name;      /* Its own, without those above it. This and the next live until release. */
  ferry_str file_name; /* Of the file in it that the URL names; empty if the URL names the folder. */
  void* self;
  /* Fills `file` and sets `*found`, or leaves that 0. The name has no part "..", and does not start with '/'. */
  ferry_error* (*open)(void* self, ferry_str name, ferry_stored_file* file, int* found);
  /* Visits its files, at least down to `depth` levels of subfolders. Fails as unsupported if they cannot be listed. */
  ferry_error* (*list)(void* self, uint32_t depth, void (*visit)(void* user, ferry_str name), void* user);
  void (*release)(void* self); /* May be NULL. */
} ferry_stored_folder;

typedef struct ferry_store {
  uint32_t struct_size;
  ferry_error* (*open)(void* self, const ferry_store_call* call, ferry_stored_folder* folder);
} ferry_store;

#ifdef __cplusplus
}
#endif
#endif
