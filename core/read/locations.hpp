// Tensors into memory and out of it, through the location plugins.
#pragma once

#include "model/checkpoint.hpp"

namespace ferry::core {

/// Dense and verified.
void read_tensor(const Checkpoint& checkpoint, const Tensor& tensor, Bytes out);

/// Restores the tensor to the place of its tag. The buffer keeps the plugin that made it loaded.
ferry_buffer load_tensor(const Checkpoint& checkpoint, const Tensor& tensor);

/// Adds a tensor that lives in the caller's memory, and tags it if it has no tag.
void add_memory_tensor(Checkpoint& checkpoint, const ferry_tensor& described, const void* data);

/// A buffer that `owner` keeps alive.
ferry_buffer make_buffer(void* data, std::uint64_t size, std::shared_ptr<void> owner);

}  // namespace ferry::core
