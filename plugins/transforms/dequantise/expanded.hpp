// A quantised tensor, seen as F32 bytes.
#pragma once

#include "blocks.hpp"
#include "ferry/catalog.hpp"

namespace ferry::dequantise {

class Expanded final : public ComputedBytes {
 public:
  Expanded(Source blocks, const BlockType& type) : blocks_(blocks), type_(type) {}

  void read(std::uint64_t offset, std::span<std::byte> buffer) const override;

 private:
  Source blocks_;
  const BlockType& type_;
};

}  // namespace ferry::dequantise
