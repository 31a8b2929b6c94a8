// A digest of a checkpoint's tensors. ferry/compare.h defines it, and users store it, so it never changes.
#pragma once

#include "fill/workers.hpp"
#include "model/checkpoint.hpp"

namespace ferry::core {

/// Each is the 32 bytes of a SHA-256.
struct Digests {
  std::string checkpoint;
  std::vector<std::string> tensors;
};

Digests hash(const Checkpoint& checkpoint, Workers& workers);

}  // namespace ferry::core
