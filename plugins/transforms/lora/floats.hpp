// A stored tensor of any float type, read as F32.
#pragma once

#include "ferry/checkpoint_view.hpp"
#include "ferry/session.hpp"

namespace ferry::lora {

class Floats {
 public:
  /// Fails unless the tensor is F64, F32, F16 or BF16.
  Floats(const CheckpointView& checkpoint, std::size_t index, const Session& session);

  const Source& source() const { return source_; }
  void read(std::uint64_t first, std::span<float> values) const;
  /// For an adapter's tensor, where one NaN would spoil a whole row of the weight.
  void read_finite(std::uint64_t first, std::span<float> values) const;

 private:
  std::string name_;
  Dtype dtype_;
  Source source_;
  Caster cast_;
};

}  // namespace ferry::lora
