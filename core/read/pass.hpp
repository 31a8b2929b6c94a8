// Reading tensors once each, in stretches, for something other than an output.
#pragma once

#include "fill/tensor_reader.hpp"
#include "model/checkpoint.hpp"

namespace ferry::core {

/// A promise to read every byte of a tensor once, which lets the verifier check it on the way.
class Pass {
 public:
  Pass(const Tensor& tensor, Verifier& verifier);

  const Tensor& tensor() const { return *tensor_; }
  /// Whether one thread should read it, in order.
  bool is_sequential() const { return !tensor_->chunks.empty() && tensor_->chunks[0].source->is_sequential(); }
  /// How much to read at once, so that two passes fit in one thread's share of the budget.
  std::uint64_t stretch_bytes(const Budget& budget) const;
  /// The range must not cut through a block of the dtype.
  void read(TensorReader& reader, std::uint64_t offset, Bytes out) const;

 private:
  const Tensor* tensor_;
  Verifier::Claim claim_;
};

enum class Ties { read_once, repeated };

/// Fails if its tensors are out of all proportion to its files.
void require_proportionate(const Checkpoint& checkpoint, Ties ties = Ties::read_once);

}  // namespace ferry::core
