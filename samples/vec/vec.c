/* A format in plain C: "VEC1", a little-endian u64 count, and that many F32 values. */
#include <string.h>

#include "ferry/plugin.h"

#define STR(literal) \
  { (literal), sizeof(literal) - 1 }

enum { HEADER_BYTES = 12 };

static const ferry_str name = STR("values");
static const ferry_str f32 = STR("F32");

static int equals(ferry_str one, ferry_str other) {
  return one.size == other.size && memcmp(one.data, other.data, one.size) == 0;
}

static ferry_error* probe(void* self, const ferry_load_call* call, uint32_t* match) {
  const ferry_str head = call->input->head;
  (void)self;
  *match = head.size >= 4 && memcmp(head.data, "VEC1", 4) == 0 ? FERRY_MATCH_CERTAIN : FERRY_MATCH_NO;
  return NULL;
}

/* Says where the values are. The core checks that the file is long enough for them. */
static ferry_error* load(void* self, const ferry_load_call* call) {
  uint64_t count = 0;
  size_t index = 0;
  const ferry_tensor tensor = {
      .struct_size = sizeof tensor, .name = name, .dtype = {.name = f32}, .rank = 1, .shape = &count};
  const ferry_chunk chunk = {.struct_size = sizeof chunk, .source = call->input->source, .byte_offset = HEADER_BYTES};
  ferry_error* error = call->host->source_read(call->input->source, 4, &count, sizeof count);
  (void)self;
  if (!error) error = call->host->add_tensor(call->catalog, &tensor, &index);
  return error ? error : call->host->add_chunk(call->catalog, index, &chunk);
}

/* Says what goes where. The core fills in the tensor afterwards. */
static ferry_error* lay_out(void* self, const ferry_save_call* call, void** writer) {
  static ferry_error not_one_vector = {sizeof(ferry_error), FERRY_ERROR_UNSUPPORTED, "vec holds one F32 vector", NULL,
                                       NULL};
  static const ferry_str renamed = STR("vec stores no name; the tensor will be read as 'values'");
  const ferry_host* host = call->host;
  ferry_tensor tensor = {.struct_size = sizeof tensor};
  ferry_output* file = NULL;
  ferry_error* error =
      host->tensor_count(call->checkpoint) == 1 ? host->get_tensor(call->checkpoint, 0, &tensor) : &not_one_vector;
  (void)self;
  (void)writer;
  if (error) return error;
  if (tensor.rank != 1 || !equals(tensor.dtype.name, f32)) return &not_one_vector;
  if (!equals(tensor.name, name)) host->notice(call->session, FERRY_NOTICE_NOTE, renamed);
  error = host->create_file(call->layout, call->name, &file);
  if (!error) error = host->append_bytes(file, "VEC1", 4);
  if (!error) error = host->append_bytes(file, tensor.shape, sizeof(uint64_t));
  return error ? error : host->append_tensor(file, 0, NULL, NULL);
}

static const ferry_format format = {
    .struct_size = sizeof format, .suffixes = ".vec", .probe = probe, .load = load, .lay_out = lay_out};
static const ferry_extension extension = {.struct_size = sizeof extension,
                                          .revision = 1,
                                          .kind = "format",
                                          .name = "vec",
                                          .summary = "One F32 vector",
                                          .priority = 10,
                                          .table = &format};
static const ferry_extension* const extensions[] = {&extension};
static const ferry_plugin plugin = {sizeof plugin, FERRY_ABI_VERSION, extensions, 1, NULL, NULL};

ferry_error* ferry_plugin_entry(const ferry_host* host, const ferry_plugin** started) {
  (void)host;
  *started = &plugin;
  return NULL;
}
