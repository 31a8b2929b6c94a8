/* One extension of each kind that release 1.0 had, built against kept headers.
 *
 * The format: "KEPT", then for each tensor a one-letter name, its size and the sum of its stored bytes, one byte each,
 * and its bytes, inverted. */
#include <stdlib.h>
#include <string.h>

#include "ferry/executor.h"
#include "ferry/store.h"

/* NOLINTBEGIN(misc-unused-parameters) */
#pragma GCC diagnostic ignored "-Wunused-parameter"
/* The structs grow in later releases. */
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

#define TRY(call)                  \
  do {                             \
    ferry_error* failure = (call); \
    if (failure) return failure;   \
  } while (0)

static const ferry_codec_step invert = {"invert", 0};

static int is(ferry_str text, const char* word) {
  return text.size == strlen(word) && memcmp(text.data, word, text.size) == 0;
}

static ferry_error* probe(void* self, const ferry_load_call* call, uint32_t* match) {
  const ferry_str head = call->input->head;
  *match = head.size >= 4 && memcmp(head.data, "KEPT", 4) == 0 ? FERRY_MATCH_CERTAIN : FERRY_MATCH_NO;
  return NULL;
}

static ferry_error* load(void* self, const ferry_load_call* call) {
  const ferry_host* host = call->host;
  const ferry_source* file = call->input->source;
  for (uint64_t at = 4; at < host->source_size(file);) {
    char record[3];
    TRY(host->source_read(file, at, record, sizeof record));
    const uint64_t size = (unsigned char)record[1];
    const ferry_tensor tensor = {
        .struct_size = sizeof tensor, .name = {record, 1}, .dtype = {.name = {"U8", 2}}, .rank = 1, .shape = &size};
    const ferry_checksum sum = {sizeof sum, "sum", {record + 2, 1}, {"the record", 10}};
    ferry_chunk chunk = {.struct_size = sizeof chunk};
    const ferry_source* stored = NULL;
    size_t index = 0;
    TRY(host->source_window(file, at + sizeof record, size, &sum, &stored));
    TRY(host->source_decode(stored, &invert, size, &chunk.source));
    TRY(host->add_tensor(call->catalog, &tensor, &index));
    TRY(host->add_chunk(call->catalog, index, &chunk));
    at += sizeof record + size;
  }
  return NULL;
}

static ferry_error* lay_out(void* self, const ferry_save_call* call, void** writer) {
  const ferry_host* host = call->host;
  const ferry_storing storing = {.struct_size = sizeof storing, .checksum = "sum", .steps = &invert, .step_count = 1};
  ferry_output* file = NULL;
  TRY(host->create_file(call->layout, call->name, &file));
  *writer = file;
  TRY(host->append_bytes(file, "KEPT", 4));
  for (size_t index = 0; index < host->tensor_count(call->checkpoint); ++index) {
    ferry_tensor tensor = {.struct_size = sizeof tensor};
    TRY(host->get_tensor(call->checkpoint, index, &tensor));
    const char record[3] = {tensor.name.data[0], (char)tensor.byte_size, 0};
    TRY(host->append_bytes(file, record, sizeof record));
    TRY(host->append_tensor(file, index, &storing, NULL));
  }
  return NULL;
}

static ferry_error* finish(void* writer, const ferry_save_call* call) {
  for (size_t index = 0; index < call->host->tensor_count(call->checkpoint); ++index) {
    ferry_extent extent = {.struct_size = sizeof extent};
    TRY(call->host->get_extent(writer, index, &extent));
    TRY(call->host->patch(writer, extent.offset - 1, extent.checksum.data, 1));
  }
  return NULL;
}

struct stream {
  const ferry_host* host;
  const ferry_source* input;
  uint64_t position;
};

static ferry_error* open_stream(void* self, const ferry_codec_call* call, void** opened) {
  struct stream* stream = *opened = malloc(sizeof *stream);
  *stream = (struct stream){call->host, call->input, 0};
  return NULL;
}

static ferry_error* pull(void* opened, void* buffer, size_t capacity, size_t* size) {
  struct stream* stream = opened;
  *size = stream->position < stream->host->source_size(stream->input);
  TRY(stream->host->source_read(stream->input, stream->position, buffer, *size));
  stream->position += *size;
  *(unsigned char*)buffer ^= 0xFF;
  return NULL;
}

static ferry_error* add_up(void* self, const ferry_host* host, const ferry_source* input, void* digest) {
  unsigned char sum = 0;
  for (uint64_t at = 0; at < host->source_size(input); ++at) {
    unsigned char byte = 0;
    TRY(host->source_read(input, at, &byte, 1));
    sum += byte;
  }
  *(unsigned char*)digest = sum;
  return NULL;
}

static ferry_error* plan_apart(void* self, const ferry_plan_call* call) {
  ferry_str wanted;
  if (!call->host->option(call->session, "apart", &wanted)) return NULL;
  for (size_t index = 0; index < call->host->tensor_count(call->checkpoint); ++index)
    TRY(call->host->assign(call->plan, index, index, NULL, NULL));
  return NULL;
}

static ferry_error* judge(void* self, ferry_str module, ferry_str name, uint32_t* verdict) {
  *verdict = is(module, "kept") && is(name, "Bad") ? FERRY_VERDICT_DENY : FERRY_VERDICT_NONE;
  return NULL;
}

static ferry_error* tag_nothing(void* self, const void* data, char* tag, size_t capacity) { return NULL; }

static ferry_error* restore(void* self, const ferry_host* host, ferry_str tag, const ferry_source* bytes,
                            ferry_buffer* buffer, int* restored) {
  if (!is(tag, "heap")) return NULL;
  buffer->size = host->source_size(bytes);
  buffer->data = buffer->owner = malloc(buffer->size);
  buffer->release = free;
  *restored = 1;
  return host->source_read(bytes, 0, buffer->data, buffer->size);
}

static ferry_error* take_first(void* self, const ferry_transform_call* call, int* applied) {
  *applied = 1;
  return call->host->copy_tensor(call->catalog, call->input, 0, (ferry_str){"first", 5});
}

/* The signature is a tensor named '!' with no bytes. */
static ferry_error* sign(void* self, const ferry_signer_call* call, ferry_buffer* trailer) {
  static char mark[3] = "!";
  trailer->data = mark;
  trailer->size = sizeof mark;
  return NULL;
}

static ferry_error* check(void* self, const ferry_signer_call* call, uint32_t* status, ferry_buffer* account) {
  char name = 0;
  TRY(call->host->source_read(call->file, call->host->source_size(call->file) - 3, &name, 1));
  *status = name == '!' ? FERRY_SIGNATURE_UNANCHORED : FERRY_SIGNATURE_ABSENT;
  return NULL;
}

static const char served[] = "KEPTs\1\xFE\xFE";

static ferry_error* read_served(void* self, uint64_t offset, void* buffer, size_t size) {
  for (size_t at = 0; at < size; ++at) ((char*)buffer)[at] = served[offset + at];
  return NULL;
}

static ferry_error* open_served(void* self, ferry_str name, ferry_stored_file* file, int* found) {
  *found = is(name, "served");
  file->size = sizeof served - 1;
  file->read = read_served;
  return NULL;
}

static ferry_error* open_url(void* self, const ferry_store_call* call, ferry_stored_folder* folder) {
  folder->file_name = (ferry_str){"served", 6};
  folder->open = open_served;
  return NULL;
}

static ferry_error* join(void* self, uint32_t* rank, uint32_t* rank_count) {
  *rank = 0;
  *rank_count = 1;
  return NULL;
}

static ferry_error* exchange(void* self, const ferry_exchange_call* call) {
  call->visit(call->user, call->message);
  return NULL;
}

static const ferry_format format = {sizeof format, 0, ".kept", NULL, probe, load, NULL, lay_out, finish, NULL};
static const ferry_codec codec = {sizeof codec, open_stream, open_stream, pull, free};
static const ferry_digest digest = {sizeof digest, 1, add_up};
static const ferry_planner planner = {sizeof planner, plan_apart};
static const ferry_policy policy = {sizeof policy, judge};
static const ferry_location location = {sizeof location, tag_nothing, NULL, restore};
static const ferry_transform transform = {sizeof transform, take_first};
static const ferry_signer signer = {sizeof signer, sign, check};
static const ferry_store store = {sizeof store, open_url};
static const ferry_executor executor = {sizeof executor, join, exchange};
static const ferry_option apart = {"apart", "true|false", "Give each tensor a file", FERRY_OPTION_WRITE};

#define EXTENSION(kind, name, options, option_count, flags)                                      \
  &(const ferry_extension) {                                                                     \
    sizeof(ferry_extension), 1, #kind, name, "", 10, options, option_count, &(kind), NULL, flags \
  }

static const ferry_extension* const extensions[] = {EXTENSION(format, "kept", NULL, 0, 0),
                                                    EXTENSION(codec, "invert", NULL, 0, 0),
                                                    EXTENSION(digest, "sum", NULL, 0, 0),
                                                    EXTENSION(planner, "apart", &apart, 1, 0),
                                                    EXTENSION(policy, "kept", NULL, 0, 0),
                                                    EXTENSION(location, "heap", NULL, 0, 0),
                                                    EXTENSION(transform, "first", NULL, 0, FERRY_EXTENSION_ON_REQUEST),
                                                    EXTENSION(signer, "kept", NULL, 0, 0),
                                                    EXTENSION(store, "kept", NULL, 0, 0),
                                                    EXTENSION(executor, "alone", NULL, 0, 0)};
static const ferry_plugin plugin = {sizeof plugin, FERRY_ABI_VERSION, extensions, 10, NULL, NULL};

ferry_error* ferry_plugin_entry(const ferry_host* host, const ferry_plugin** started) {
  *started = &plugin;
  return NULL;
}
/* NOLINTEND(misc-unused-parameters) */
