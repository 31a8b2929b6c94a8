// F32 bytes that are worked out a group of floats at a time.
#pragma once

#include "ferry/catalog.hpp"

namespace ferry::dequantise {

class GroupedFloats : public ComputedBytes {
 public:
  void read(std::uint64_t offset, std::span<std::byte> buffer) const final;

 protected:
  explicit GroupedFloats(std::size_t floats_per_group) : group_bytes_(floats_per_group * sizeof(float)) {}

 private:
  /// `first` and `count` are in groups. Never more than 64 Ki floats at once, however much is read.
  virtual void expand(std::uint64_t first, std::size_t count, std::byte* floats) const = 0;

  std::size_t group_bytes_;
};

}  // namespace ferry::dequantise
