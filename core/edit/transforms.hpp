// Running transform plugins.
#pragma once

#include "edit/request.hpp"

namespace ferry::core {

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

/// Runs the automatic transforms by priority. An edited checkpoint has been through them, so it is shown to them again
/// only for a new cast, and never to one that changed it.
void apply_transforms(std::unique_ptr<Checkpoint>& checkpoint, std::string_view dtype, Session& session);

/// Runs a transform on request. What it works out from operands, in whatever float type, is to be rounded to the type
/// that the tensor had.
void apply_step(std::unique_ptr<Checkpoint>& checkpoint, const Extension& transform, const Operands& operands,
                std::string_view dtype, Session& session);

}  // namespace ferry::core
