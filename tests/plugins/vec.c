/* A format in plain C: "VEC1", a little-endian u64 count, and that many F32 values. */
#include <string.h>

#include "ferry/plugin.h"

enum { HEADER_BYTES = 12 };

static ferry_error* probe(void* self, const ferry_load_call* call, uint32_t* match) {
  const ferry_str head = call->input->head;
  (void)self;
  *match = head.size >= 4 && memcmp(head.data, "VEC1", 4) == 0 ? FERRY_MATCH_CERTAIN : FERRY_MATCH_NO;
  return NULL;
}

static ferry_error* load(void* self, const ferry_load_call* call) {
  uint64_t count = 0;
  size_t index = 0;
  const ferry_tensor tensor = {
      .struct_size = sizeof tensor, .name = {"values", 6}, .dtype = {.name = {"F32", 3}}, .rank = 1, .shape = &count};
  const ferry_chunk chunk = {.struct_size = sizeof chunk, .source = call->input->source, .byte_offset = HEADER_BYTES};
  ferry_error* error = call->host->source_read(call->input->source, 4, &count, sizeof count);
  (void)self;
  if (!error) error = call->host->add_tensor(call->catalog, &tensor, &index);
  return error ? error : call->host->add_chunk(call->catalog, index, &chunk);
}

static ferry_error* lay_out(void* self, const ferry_save_call* call, void** writer) {
  static ferry_error not_one_vector = {sizeof(ferry_error), FERRY_ERROR_UNSUPPORTED, "vec holds one F32 vector", NULL,
                                       NULL};
  const ferry_host* host = call->host;
  ferry_tensor tensor = {.struct_size = sizeof tensor};
  ferry_output* file = NULL;
  ferry_error* error =
      host->tensor_count(call->checkpoint) == 1 ? host->get_tensor(call->checkpoint, 0, &tensor) : &not_one_vector;
  (void)self;
  (void)writer;
  if (error) return error;
  if (tensor.rank != 1 || tensor.dtype.name.size != 3 || memcmp(tensor.dtype.name.data, "F32", 3) != 0)
    return &not_one_vector;
  error = host->create_file(call->layout, call->name, &file);
  if (!error) error = host->append_bytes(file, "VEC1", 4);
  if (!error) error = host->append_bytes(file, tensor.shape, sizeof(uint64_t));
  return error ? error : host->append_tensor(file, 0, NULL, NULL);
}

static const ferry_format format = {
    .struct_size = sizeof format, .suffixes = ".vec", .probe = probe, .load = load, .lay_out = lay_out};
static const ferry_extension extension = {
    .struct_size = sizeof extension, .revision = 1, .kind = "format", .name = "vec", .priority = 10, .table = &format};
static const ferry_extension* const extensions[] = {&extension};
static const ferry_plugin plugin = {sizeof plugin, FERRY_ABI_VERSION, extensions, 1, NULL, NULL};

const ferry_plugin* ferry_plugin_entry(void) { return &plugin; }
