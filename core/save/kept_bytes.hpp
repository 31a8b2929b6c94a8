// Comparing what an interrupted run wrote with what the source gives now.
#pragma once

#include "fill/executor.hpp"

namespace ferry::core {

/// A tensor's segment, and the file in which an earlier run has filled it.
struct KeptSegment {
  const Sink* sink;
  const Segment* segment;
};

/// Compares the starts of a few of the tensors, among those that are cheap to read.
bool kept_samples_match(std::span<const KeptSegment> kept);

/// Compares every byte, and counts that as progress.
bool kept_bytes_match(std::span<const KeptSegment> kept, Workers& workers);

}  // namespace ferry::core
