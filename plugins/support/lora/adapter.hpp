// An adapter's tensors, grouped by the module that they change.
#pragma once

#include <array>
#include <map>

#include "ferry/interfaces.hpp"
#include "lora/keys.hpp"

namespace ferry::lora {

struct Module {
  std::string path;  ///< As the adapter spells it, less PEFT's "base_model.model.".
  std::array<std::optional<std::size_t>, role_count> tensors = {};
  // Of the pair A and B, if there is one.
  std::uint64_t rank = 0;
  double alpha = 0;
  double scale = 0;  ///< Of B A, before the user's strength.
  bool is_embedding = false;
  bool is_fan_in_fan_out = false;
  /// Its saved weight was trained as a copy, and so is tied to nothing.
  bool is_copy = false;
  /// PEFT gave it and the modules that it is tied to one and the same pair.
  bool shares_pair = false;

  std::optional<std::size_t>& operator[](Role role) { return tensors[std::size_t(role)]; }
  const std::optional<std::size_t>& operator[](Role role) const { return tensors[std::size_t(role)]; }
};

struct Adapter {
  Adapter(const Operand& given, const Session& session);

  TensorInfo tensor(const Module& module, Role role) const { return operand.checkpoint.tensor(*module[role]); }
  /// Takes a tensor, or all of them, out of a module. `reason` completes "3 tensors ...".
  void leave_out(Module& module, Role role, const std::string& reason);
  void leave_out(Module& module, const std::string& reason);

  Operand operand;
  std::vector<Module> modules;
  std::map<std::string, std::vector<std::string_view>> left_out;  ///< Names of tensors, by reason.
};

/// F64, F32, F16 and BF16 are.
}  // namespace ferry::lora
