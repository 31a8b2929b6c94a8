/* Kind "store", revision 1: files behind a URL. A store has the name of the scheme that it serves. It answers one
 * range at a time; the core decides which ranges, caches them and keeps several in flight. A store may also take
 * files, which the core hands over finished. The rules at the top of plugin.h apply. No message may show a password,
 * a token or a query string. */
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
  /* From within any call but a read or an upload. */
  void (*warn)(void* user, ferry_str text);
  /* Ask it about once a second while waiting, on the thread of the call, and fail as cancelled if it is not 0.
   * Threads that the call has started may ask too. */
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

/* Since 1.1. What a save will do to a folder. Valid during the call. */
typedef struct ferry_store_change {
  uint32_t struct_size;
  uint32_t force; /* Whether the user allows replacing, which covers what an interrupted save has left. */
  size_t new_count;
  const ferry_str* new_files; /* [new_count] The last is the one that readers start from, such as an index. */
  const uint64_t* new_sizes;  /* [new_count] As planned: encoding can shrink a file, and a trailer can add to it. */
  size_t old_count;
  const ferry_str* old_files; /* [old_count] Listed files that are replaced or removed. */
  size_t rival_count;
  const ferry_str* rivals; /* [rival_count] Names, perhaps with '*', that no other writer may add meanwhile. */
} ferry_store_change;

/* Since 1.1. A finished file on its way to a store. Valid during the call; any thread may use its functions. */
typedef struct ferry_store_upload {
  uint32_t struct_size;
  ferry_str name;
  uint64_t size;
  void* user;
  ferry_error* (*read)(void* user, uint64_t offset, void* buffer, size_t size);
  void (*report_sent)(void* user, uint64_t bytes); /* That many more have arrived, for the progress bar. */
} ferry_store_upload;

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
  void (*release)(void* self); /* Discards uploads that were not published. May be NULL. */

  /* Since 1.1. */
  uint32_t opens_in_parallel; /* If not 0, `open` may be called for several names at once, from other threads. */
  /* One spelling for every URL that leads to this folder, ending in '/', by which a save knows its own source. May be
   * empty. Lives until release. */
  ferry_str canonical_url;
  /* The rest is for a folder from `open_destination`, and is called in this order.
   * Fails if the change cannot be made, and changes nothing itself. A dry run ends here. */
  ferry_error* (*prepare)(void* self, const ferry_store_change* change);
  /* Once for each new file, in any order and on any thread. No reader may see the file yet. */
  ferry_error* (*upload)(void* self, const ferry_store_upload* file);
  /* Makes the change, so that readers get the old files, the new ones or an error. If it fails, the old files stay.
   * It fails as "exists" if a name in the change has been written since the folder was listed. */
  ferry_error* (*publish)(void* self);
} ferry_stored_folder;

typedef struct ferry_store {
  uint32_t struct_size;
  ferry_error* (*open)(void* self, const ferry_store_call* call, ferry_stored_folder* folder);
  /* Since 1.1; NULL in a store that only reads. The URL names a folder if it ends in '/', and otherwise the file that
   * the checkpoint is to open by. Neither need exist. The folder must be able to list its files. A store that leaves
   * `folder` as it is only reads, too. */
  ferry_error* (*open_destination)(void* self, const ferry_store_call* call, ferry_stored_folder* folder);
} ferry_store;

#ifdef __cplusplus
}
#endif
#endif
