#pragma once

#include "context/context.hpp"

/// One share in a context; checkpoints and buffers hold others.
struct ferry_context {
  std::shared_ptr<ferry::core::Context> shared;
};

namespace ferry::core {

inline Context& context_of(const ferry_context* handle) { return *required(handle, "the context").shared; }

}  // namespace ferry::core
