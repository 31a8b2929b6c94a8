/* An embedder in plain C. It adds an adapter of rank 1 to a weight of 2 x 2 in block 1, and writes that and its A. */
#include "ferry/lora.h"
#include "ferry/writer.h"

int stream_from_c(const char* base, const char* adapter_path, const char* destination) {
  ferry_context* context = NULL;
  ferry_checkpoint* checkpoint = NULL;
  ferry_blocks* blocks = NULL;
  ferry_lora* lora = NULL;
  ferry_writer* writer = NULL;
  const ferry_open_options opening = {.struct_size = sizeof opening, .path = base};
  const ferry_save_options saving = {.struct_size = sizeof saving, .path = destination};
  const ferry_edit_operand adapter = {.path = adapter_path, .strength = 0.5};
  ferry_lora_options adapting = {.struct_size = sizeof adapting, .adapters = &adapter, .adapter_count = 1};
  size_t index = 0;
  ferry_lora_range entries = {0, 0};
  ferry_lora_entry entry = {.struct_size = sizeof entry};
  ferry_block_place place = {.struct_size = sizeof place};
  ferry_tensor weight = {.struct_size = sizeof weight};
  const uint64_t two = 2;
  const ferry_tensor a = {
      .struct_size = sizeof a, .name = {"A", 1}, .dtype = {.name = {"F32", 3}}, .rank = 1, .shape = &two};
  ferry_buffer loaded[2] = {{.struct_size = sizeof(ferry_buffer)}, {.struct_size = sizeof(ferry_buffer)}};
  ferry_buffer* const buffers[2] = {&loaded[0], &loaded[1]};
  float factors[3][2] = {{0}};
  void* const memory[3] = {factors[0], factors[1], factors[2]};
  const uint64_t sizes[3] = {sizeof factors[0], sizeof factors[1], sizeof factors[2]};

  ferry_error* error = ferry_context_create(NULL, &context);
  if (!error) error = ferry_writer_create(context, &saving, &writer);
  if (!error) error = ferry_open(context, &opening, &checkpoint);
  if (!error) error = ferry_blocks_open(checkpoint, NULL, &blocks);
  ferry_checkpoint_release(checkpoint);
  adapting.base = blocks;
  if (!error) error = ferry_lora_open(context, &adapting, &lora);
  ferry_context_release(context);

  if (!error) error = ferry_find_block(blocks, (ferry_str){NULL, 0}, 1, &index);
  if (!error) error = ferry_prefetch_block(blocks, index);
  if (!error) error = ferry_lora_block_entries(lora, index, &entries);
  if (!error) error = ferry_get_lora_entry(lora, entries.first, &entry);
  if (!error) error = ferry_read_block(ferry_lora_blocks(lora), index, memory, sizes, 3);
  if (!error) error = ferry_load_block(blocks, index, buffers, 2);
  const size_t tensor = ferry_blocks_find_tensor(blocks, entry.key);
  if (!error) error = ferry_get_block_place(blocks, tensor, &place);
  if (!error) error = ferry_get_tensor(ferry_blocks_checkpoint(blocks), tensor, &weight);

  weight.name = place.key;
  if (!error) error = ferry_writer_append(writer, &a, factors[entry.a], sizeof factors[0]);
  if (!error) error = ferry_writer_declare(writer, &weight);
  for (uint64_t row = 0; row < 2 && !error; ++row) {
    float* values = (float*)loaded[place.position].data + 2 * row;
    const uint64_t origin[2] = {row, 0};
    const uint64_t extent[2] = {1, 2};
    for (size_t column = 0; column < 2; ++column)
      values[column] += (float)(entry.strength * entry.scale) * factors[entry.b][row] * factors[entry.a][column];
    error = ferry_writer_fill(writer, place.key, origin, extent, 2, values, 2 * sizeof *values);
  }
  if (!error) error = ferry_writer_finish(writer, NULL);

  ferry_writer_release(writer);
  ferry_blocks_release(blocks);
  ferry_lora_release(lora);
  for (size_t at = 0; at < 2; ++at) {
    if (loaded[at].release) loaded[at].release(loaded[at].owner);
  }
  const int code = error ? error->code : 0;
  ferry_error_release(error);
  return code;
}
