// Running transform plugins.
#pragma once

#include "context/session.hpp"
#include "model/checkpoint.hpp"

namespace ferry::core {

/// Has a path or a checkpoint.
struct OperandRequest {
  std::string path;
  const Checkpoint* checkpoint;
  double strength;
};

/// Opened operands, in order, without those of strength 0.
class Operands {
 public:
  Operands() = default;
  /// Opens each path once, with the context and the verifying of `base`.
  Operands(const Checkpoint& base, const std::vector<OperandRequest>& requests);

  std::span<const ferry_operand> all() const { return described_; }

 private:
  std::map<std::string, std::unique_ptr<Checkpoint>> opened_;
  std::vector<ferry_operand> described_;
};

/// What the transform describes, as it describes it; null if it lets the input pass. The result shares the input's
/// arena, which from now on keeps the operands' sources alive. `dtype` is what floats will be cast to, or empty.
std::unique_ptr<Checkpoint> run_transform(const Extension& transform, const Checkpoint& input, const Operands& operands,
                                          std::string_view dtype, Session& session);

}  // namespace ferry::core
