// Vectors from several files, read as one.
#pragma once

#include "torch/stored_tensor.hpp"

namespace ferry::zero {

/// The row-major elements [start, stop) of a parameter, which lie one after another in a file.
struct Segment {
  std::uint64_t start;
  std::uint64_t stop;
  Dtype dtype;
  Source source;
  std::uint64_t byte_offset;
  std::uint32_t flags;
};

class Strand {
 public:
  /// What the vector lacks of `size` is a gap, as is all of it for a file that is lost.
  void append(const torch::StoredTensor* vector, std::uint64_t size);

  std::uint64_t size() const { return size_; }
  /// How many elements were asked for, which may be more than it has.
  std::uint64_t position() const { return position_; }

  /// Gives the next elements to a parameter, as its [start, stop). Those in a gap or past the end give no segment.
  void take(std::uint64_t start, std::uint64_t stop, std::vector<Segment>& segments);
  void skip(std::uint64_t count) { position_ = checked_add(position_, count); }

 private:
  std::vector<Segment> parts_;  ///< With the strand's own positions.
  std::size_t next_part_ = 0;
  std::uint64_t size_ = 0;
  std::uint64_t position_ = 0;
};

}  // namespace ferry::zero
