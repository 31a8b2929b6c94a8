/* What release 1.1 added for plugins, built against kept headers: a merge method that computes in tiles after a pass,
 * and a store that takes files. */
#include <stdlib.h>

#include "ferry/merge_method.h"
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

/* The method "shifted": the model, plus `factor` times the sum of the base's values. */
struct shifted {
  const ferry_host* host;
  const ferry_source* inputs[2]; /* The base and the model. */
  float factor;
  float sum;
};

static ferry_error* measure(void* self, const ferry_tile* tile) {
  const struct shifted* shifted = self;
  const float* values = tile->scratch;
  TRY(shifted->host->source_read(shifted->inputs[0], tile->first * sizeof(float), tile->scratch,
                                 tile->count * sizeof(float)));
  for (size_t at = 0; at < tile->count; ++at) *(float*)tile->out += values[at];
  return NULL;
}

static ferry_error* combine(void* self, const ferry_tile* tile) {
  ((struct shifted*)self)->sum += *(const float*)tile->out;
  return NULL;
}

static ferry_error* compute(void* self, const ferry_tile* tile) {
  const struct shifted* shifted = self;
  TRY(shifted->host->source_read(shifted->inputs[1], tile->first * sizeof(float), tile->out, tile->out_bytes));
  for (size_t at = 0; at < tile->count; ++at) ((float*)tile->out)[at] += shifted->factor * shifted->sum;
  return NULL;
}

static ferry_error* shift(void* self, const ferry_merge_call* call, const ferry_source** merged) {
  struct shifted* shifted = malloc(sizeof *shifted);
  *shifted = (struct shifted){call->host, {call->base, call->models[0]}, (float)call->values[0], 0};
  const ferry_tiled tiled = {.struct_size = sizeof tiled,
                             .dtype = {.name = {"F32", 3}},
                             .element_count = call->host->source_size(call->base) / sizeof(float),
                             .tile_elements = 1,
                             .pass_count = 1,
                             .pass_tile_elements = 2,
                             .pass_scratch_bytes = 2 * sizeof(float),
                             .partial_bytes = sizeof(float),
                             .inputs = shifted->inputs,
                             .input_count = 2,
                             .self = shifted,
                             .compute = compute,
                             .measure = measure,
                             .combine = combine,
                             .release = free};
  return call->host->source_tiled(call->catalog, &tiled, merged);
}

/* The store "slot" has room for one small file, which is called "only.npy". */
struct slot {
  char bytes[1024];
  uint64_t uploaded;
  uint64_t published;
};

static const ferry_str only = {"only.npy", 8};

static ferry_error* read_slot(void* self, uint64_t offset, void* buffer, size_t size) {
  for (size_t at = 0; at < size; ++at) ((char*)buffer)[at] = ((const struct slot*)self)->bytes[offset + at];
  return NULL;
}

static ferry_error* open_slot(void* self, ferry_str name, ferry_stored_file* file, int* found) {
  file->self = self;
  file->size = ((const struct slot*)self)->published;
  file->read = read_slot;
  *found = file->size > 0 && name.size == only.size;
  return NULL;
}

static ferry_error* list(void* self, uint32_t depth, void (*visit)(void* user, ferry_str name), void* user) {
  if (((const struct slot*)self)->published > 0) visit(user, only);
  return NULL;
}

static ferry_error* prepare(void* self, const ferry_store_change* change) { return NULL; }

static ferry_error* upload(void* self, const ferry_store_upload* file) {
  struct slot* slot = self;
  slot->uploaded = file->size < sizeof slot->bytes ? file->size : sizeof slot->bytes;
  TRY(file->read(file->user, 0, slot->bytes, slot->uploaded));
  file->report_sent(file->user, slot->uploaded);
  return NULL;
}

static ferry_error* publish(void* self) {
  struct slot* slot = self;
  slot->published = slot->uploaded;
  return NULL;
}

static ferry_error* open_folder(void* self, const ferry_store_call* call, ferry_stored_folder* folder) {
  folder->self = self;
  folder->file_name = only;
  folder->open = open_slot;
  folder->list = list;
  folder->prepare = prepare;
  folder->upload = upload;
  folder->publish = publish;
  return NULL;
}

static const ferry_merge_parameter factor = {"factor", 1, 0};
static const ferry_merge_method method = {sizeof method, FERRY_BASE_REQUIRED, 1, 1, &factor, 1, shift};
static const ferry_store store = {sizeof store, open_folder, open_folder};
static struct slot the_slot;

static const ferry_extension* const extensions[] = {
    &(const ferry_extension){sizeof(ferry_extension), 1, "merge-method", "shifted", "", 10, NULL, 0, &method, NULL, 0},
    &(const ferry_extension){sizeof(ferry_extension), 1, "store", "slot", "", 10, NULL, 0, &store, &the_slot, 0}};
static const ferry_plugin plugin = {sizeof plugin, FERRY_ABI_VERSION, extensions, 2, NULL, NULL};

ferry_error* ferry_plugin_entry(const ferry_host* host, const ferry_plugin** started) {
  *started = &plugin;
  return NULL;
}
/* NOLINTEND(misc-unused-parameters) */
