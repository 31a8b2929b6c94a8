// Filling outputs with tensors, in parallel and within the memory budget.
#pragma once

#include "io/sink.hpp"
#include "read/verifier.hpp"

namespace ferry::core {

/// A stretch of an output: a tensor, given bytes, or else zeros.
struct Segment {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  const Tensor* tensor = nullptr;
  std::string bytes = {};
  Crc32Sum* sum = nullptr;  ///< Receives the tensor's bytes as written.
  bool is_written = false;
  Verifier::Claim claim = {};
};

/// An allocated sink, and its segments in order and without gaps.
struct Target {
  Sink* sink;
  std::span<Segment> segments;
};

/// Writes the segments that are not written yet, and verifies the inputs of all.
void execute(std::span<const Target> targets, Workers& workers);

}  // namespace ferry::core
