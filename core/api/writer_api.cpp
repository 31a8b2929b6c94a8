// The embedding API: writing one tensor at a time.
#include "api/context_handle.hpp"
#include "api/handles.hpp"
#include "api/requests.hpp"
#include "ferry/writer.h"
#include "os/forks.hpp"
#include "writer/writer.hpp"

using namespace ferry;
using namespace ferry::core;

namespace {

Writer& own_writer(ferry_writer* handle) {
  auto& writer = behind<Writer>(handle);
  os::require_home(writer.home, "the writer");
  return writer;
}

}  // namespace

ferry_error* ferry_writer_create(ferry_context* context, const ferry_save_options* options, ferry_writer** writer) {
  return guard([&] {
    ferry_writer*& out = required(writer, "writer");
    out = new Writer{required(context, "the context").shared, request_of(options)};
  });
}

void ferry_writer_release(ferry_writer* writer) {
  // In a forked child, destroying it would remove the files that the parent is still writing.
  if (writer != nullptr && writer->home.is_current()) delete static_cast<Writer*>(writer);
}

ferry_error* ferry_writer_inherit(ferry_writer* writer, const ferry_checkpoint* checkpoint) {
  return guard([&] { own_writer(writer).inherit(behind<const Checkpoint>(checkpoint)); });
}

ferry_error* ferry_writer_set_metadata(ferry_writer* writer, ferry_str key, const ferry_value* value) {
  return guard([&] { own_writer(writer).set_metadata(view(key), from_c(required(value, "value"))); });
}

ferry_error* ferry_writer_set_tree(ferry_writer* writer, const ferry_value* tree) {
  return guard([&] { own_writer(writer).set_tree(from_c(required(tree, "tree"))); });
}

ferry_error* ferry_writer_declare(ferry_writer* writer, const ferry_tensor* tensor) {
  return guard([&] { own_writer(writer).declare(read_sized(tensor, "tensor")); });
}

ferry_error* ferry_writer_append(ferry_writer* writer, const ferry_tensor* tensor, const void* data, uint64_t size) {
  return guard([&] { own_writer(writer).append(read_sized(tensor, "tensor"), data, size); });
}

ferry_error* ferry_writer_tie(ferry_writer* writer, ferry_str name, ferry_str existing) {
  return guard([&] { own_writer(writer).tie(view(name), view(existing)); });
}

ferry_error* ferry_writer_fill(ferry_writer* writer, ferry_str name, const uint64_t* origin, const uint64_t* extent,
                               size_t rank, const void* data, uint64_t size) {
  return guard([&] {
    Box box;
    if (origin != nullptr || extent != nullptr)
      box = {{&required(origin, "origin"), origin + rank}, {&required(extent, "extent"), extent + rank}};
    own_writer(writer).fill(view(name), std::move(box), data, size);
  });
}

ferry_error* ferry_writer_finish(ferry_writer* writer, ferry_save_result* result) {
  return guard([&] {
    if (result != nullptr) shared_size(result, sizeof(ferry_save_result), "result");
    const ferry_save_result saved = own_writer(writer).finish();
    if (result != nullptr) write_sized(result, saved, "result");
  });
}
