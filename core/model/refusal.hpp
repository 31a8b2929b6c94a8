// Tensors that are listed but cannot be read, because their loader doubts that they are whole or right.
#pragma once

#include <map>

#include "model/tensor.hpp"

namespace ferry::core {

/// Gives tensors sources that fail when they are read. So the refusal stays with their bytes through every selection,
/// slice and transform, and stops only what needs those bytes.
class Refusal {
 public:
  explicit Refusal(Error error) : error_(std::make_shared<const Error>(std::move(error))) {}

  /// A tensor that is refused already keeps that cause.
  void apply_to(Tensor& tensor);

 private:
  std::shared_ptr<const Error> error_;
  /// One for each source, so that tied tensors stay tied.
  std::map<const Source*, const Source*> guarded_;
};

bool is_refused(const Tensor& tensor);
/// Fails as reading the tensor would, but before any work is done.
void require_not_refused(const Tensor& tensor);

}  // namespace ferry::core
