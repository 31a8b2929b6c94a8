// Matching adapters to a base.
#pragma once

#include "ferry/plugin.h"
#include "lora/adapter.hpp"
#include "lora/base.hpp"

namespace ferry::lora {

inline constexpr ferry_option unmatched_option{
    "lora-unmatched", "error|skip", "An adapter tensor that matches nothing or cannot be folded (default error)",
    FERRY_OPTION_WRITE};

/// PEFT's names for an adapter's weights, in the form of ferry_transform's `operand_files`.
inline constexpr const char* peft_weight_files = "adapter_model.safetensors adapter_model.bin";

/// What one adapter does to one module.
struct Update {
  const Operand* operand;
  Module module;
  const Target* target;        ///< Null if the base is empty.
  bool is_transposed = false;  ///< The weight is [in, out], and takes the transpose of B A.

  bool has(Role role) const { return module[role].has_value(); }
  TensorInfo tensor(Role role) const { return operand->checkpoint.tensor(*module[role]); }
};

/// In the order of the operands, and then of their tensors. Fails on a tensor that is left over, unless the user asked
/// to skip those. With an empty base, every module is kept.
std::vector<Update> match(const std::vector<Operand>& operands, const Base& base, const Session& session);

}  // namespace ferry::lora
