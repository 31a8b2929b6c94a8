/* Kind "executor", revision 1: a group of processes that share one save, over a file system that all of them see.
 * The executor carries messages; the core divides the work. The rules at the top of plugin.h apply, but each process
 * runs one save at a time, and all of them run the same saves in the same order. */
#ifndef FERRY_EXECUTOR_H
#define FERRY_EXECUTOR_H

#include "ferry/plugin.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ferry_exchange_call {
  uint32_t struct_size;
  ferry_str message;
  void* user;
  void (*visit)(void* user, ferry_str message);
  /* To be called now and then while waiting. If it returns an error, the exchange gives up and returns that. */
  ferry_error* (*keep_waiting)(void* user);
} ferry_exchange_call;

typedef struct ferry_executor {
  uint32_t struct_size;
  /* Gives this process's number, from 0, and how many there are. Number 0 publishes. */
  ferry_error* (*join)(void* self, uint32_t* rank, uint32_t* rank_count);
  /* Sends `message` to every process, and visits each one's, this one's too, in the order of their numbers. It fails,
   * or ends this process, if another has died. */
  ferry_error* (*exchange)(void* self, const ferry_exchange_call* call);
} ferry_executor;

#ifdef __cplusplus
}
#endif
#endif
