// The further checkpoints that the user gives to a transform, such as adapters.
#pragma once

#include "edit/request.hpp"

namespace ferry::core {

/// Opened operands, in order, without those of strength 0.
class Operands {
 public:
  Operands() = default;
  /// Opens each path once, with the context and the verifying of `base`. `prepare` may replace each checkpoint.
  Operands(const Checkpoint& base, const Extension& transform, const std::vector<OperandRequest>& requests,
           const std::function<void(std::unique_ptr<Checkpoint>&)>& prepare = {});

  std::span<const ferry_operand> all() const { return described_; }
  /// The result is valid while this lives.
  Operands only(std::size_t index) const {
    Operands one;
    one.described_ = {described_[index]};
    return one;
  }

 private:
  /// By the path or the checkpoint that was given. A given checkpoint is copied, so that it stays as it is.
  std::map<std::pair<std::string, const Checkpoint*>, std::unique_ptr<Checkpoint>> checkpoints_;
  std::vector<ferry_operand> described_;
};

}  // namespace ferry::core
