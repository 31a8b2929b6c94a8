// Tensors into memory and out of it, through the location plugins.
#pragma once

#include "fill/workers.hpp"
#include "io/plain_sources.hpp"
#include "model/checkpoint.hpp"

namespace ferry::core {

struct Restoring {
  std::optional<Mapping> mapping = {};  ///< Empty means as the checkpoint was opened.
  std::string_view location = {};       ///< Empty goes by the tensor's tag.
  Workers::Report on_progress = {};
};

/// Restores a box, or with an empty one all of the tensor. The buffer keeps the plugin that made it loaded.
ferry_buffer load_box(const Checkpoint& checkpoint, const Tensor& tensor, const Box& box, const Restoring& how);
/// In parallel. Tied tensors share their memory.
std::vector<ferry_buffer> load_tensors(const Checkpoint& checkpoint, std::span<const std::size_t> indices,
                                       const Restoring& how);

/// How to read a caller's memory, which may be a device's, and its tag if a location knows it.
struct CallerMemory {
  FunctionSource::Read read;
  std::string tag;
};
CallerMemory locate(const Context& context, const void* data);

/// Adds a tensor that lives in the caller's memory, and tags it if it has no tag.
void add_memory_tensor(Checkpoint& checkpoint, const ferry_tensor& described, const void* data);

/// A buffer that `owner` keeps alive.
ferry_buffer make_buffer(void* data, std::uint64_t size, std::shared_ptr<void> owner);
ferry_buffer make_buffer(std::string text);

}  // namespace ferry::core
