/* An embedder in plain C. Its options end after `path`, as those of an older header might, and junk follows them. */
#include <string.h>

#include "ferry/ferry.h"

int convert_from_c(const char* source, const char* destination, float* second_value) {
  ferry_context* context = NULL;
  ferry_checkpoint* checkpoint = NULL;
  ferry_open_options opening;
  const ferry_save_options saving = {.struct_size = sizeof saving, .path = destination};
  const ferry_str name = {"transposed", 10};
  float values[12] = {0};

  memset(&opening, 0xAA, sizeof opening);
  opening.struct_size = offsetof(ferry_open_options, memory);
  opening.no_verify = 0;
  opening.path = source;

  ferry_error* error = ferry_context_create(NULL, &context);
  if (!error) error = ferry_open(context, &opening, &checkpoint);
  ferry_context_release(context);
  if (!error) error = ferry_read_tensor(checkpoint, ferry_find_tensor(checkpoint, name), values, sizeof values);
  if (!error) error = ferry_save(checkpoint, &saving, NULL);
  ferry_checkpoint_release(checkpoint);

  const int code = error ? error->code : 0;
  ferry_error_release(error);
  *second_value = values[1];
  return code;
}
