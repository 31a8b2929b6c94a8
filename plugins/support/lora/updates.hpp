// Matching adapters to a base.
#pragma once

#include "ferry/plugin.h"
#include "lora/adapter.hpp"
#include "lora/base.hpp"

namespace ferry::lora {

/// What one adapter does to one module.
struct Update {
  const Operand* operand;
  Module module;
  const Target* target;                      ///< Null if the base is empty.
  bool predicts_tokens = false;              ///< The adapter was trained on a model with a head for tokens.
  bool follows_experts_orientation = false;  ///< See AdapterConfig.
  bool is_transposed = false;                ///< The weight is [in, out], and takes the transpose of B A.

  bool has(Role role) const { return module[role].has_value(); }
  TensorInfo tensor(Role role) const { return operand->checkpoint.tensor(*module[role]); }
  Shape shape(Role role) const { return usual_shape(operand->checkpoint, module, role); }
  /// Whether DoRA's magnitudes are for the weight's columns. For an embedding PEFT's are, and mlx-lm's are not.
  bool has_column_magnitudes() const { return is_transposed && !(module.is_mlx && module.is_embedding); }
};

struct Match {
  std::unique_ptr<Base> base;
  std::vector<Update> updates;  ///< In the order of the operands, and then of their tensors.
};

/// The fold has options that the LoRA reader lacks, so their hints differ.
enum class Purpose { fold, read };

/// Fails on a tensor that is left over, unless the user asked to skip those. With an empty base, every module is kept.
Match match(const TransformInput& input, Purpose purpose, const Session& session);

}  // namespace ferry::lora
