// What an output is to be filled with.
#pragma once

#include "fill/verifier.hpp"
#include "io/sink.hpp"

namespace ferry::core {

/// A stretch of an output: a tensor, given bytes, or else zeros. A save may have millions, so it owns nothing.
struct Segment {
  /// How it is cut into tasks.
  enum class Way : std::uint8_t { by_blocks, by_tiles, with_group };

  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  const Tensor* tensor = nullptr;
  std::string_view bytes = {};
  Crc32Sum* sum = nullptr;  ///< Receives the tensor's bytes as written.
  bool is_written = false;
  bool is_verified = true;  ///< Whether the checksums that cover the tensor are to be checked.

  // An Execution sets these for its own use.
  Way way = Way::by_blocks;
  const Verifier::Claim* first_claim = nullptr;

  std::uint64_t end() const { return offset + size; }
  /// One for each chunk, or none.
  std::span<const Verifier::Claim> claims() const {
    return {first_claim, first_claim == nullptr ? 0 : tensor->chunks.size()};
  }
  bool is_sequential() const { return size > 0 && tensor != nullptr && tensor->chunks.front().source->is_sequential(); }
  bool is_computed() const { return size > 0 && tensor != nullptr && tensor->chunks.front().source->is_computed(); }
  /// The last place up to `limit` at which it can be cut.
  std::uint64_t cut(std::uint64_t limit) const;
};

/// An allocated sink, and its segments in order and without gaps.
struct Target {
  Sink* sink;
  std::span<Segment> segments;
};

}  // namespace ferry::core
