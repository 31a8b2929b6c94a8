// An adapter's tensors, grouped by the module that they change.
#pragma once

#include <array>
#include <map>

#include "ferry/interfaces.hpp"
#include "lora/adapter_config.hpp"
#include "lora/keys.hpp"
#include "lora/options.hpp"

namespace ferry::lora {

/// Where a pair's alpha comes from.
enum class AlphaSource {
  adapter,
  option,
  rank,     ///< The adapter states none, and in its dialect that means a scale of 1.
  unknown,  ///< The adapter states none, and cannot be used without.
};

struct Module {
  std::string path;  ///< As the adapter spells it, less PEFT's "base_model.model.".
  std::array<std::optional<std::size_t>, role_count> tensors = {};
  // Of the pair A and B, if there is one.
  std::uint64_t rank = 0;
  /// More than one if it is for stacked experts. A is then [experts, rank, in] and B [out, rank, experts], each stored
  /// as a matrix.
  std::uint64_t experts = 1;
  std::size_t depth = 0;  ///< See Key.
  double alpha = 0;
  double scale = 0;  ///< Of B A, before the user's strength.
  AlphaSource alpha_source = AlphaSource::adapter;
  bool is_embedding = false;
  /// The parameter that PEFT was told to target, whatever its module does with it; empty for an ordinary pair.
  std::string parameter = {};
  /// The config's flag, which PEFT saves as the last module that it wrapped left it.
  bool has_fan_in_fan_out_flag = false;
  /// It is mlx-lm's: A is stored as [in, rank], and B as [rank, out].
  bool is_mlx = false;
  /// PEFT was asked to give it and the modules that it is tied to one and the same pair.
  bool shares_pair = false;
  /// Its saved tensors were trained as a copy, and so are tied to nothing.
  bool is_copy = false;
  /// It is a classifier, or another head that was made for the adapter's task.
  bool is_task_head = false;

  std::optional<std::size_t>& operator[](Role role) { return tensors[std::size_t(role)]; }
  const std::optional<std::size_t>& operator[](Role role) const { return tensors[std::size_t(role)]; }
  bool is_empty() const;
};

struct LeftOut {
  std::string_view tensor;
  std::string module;
};

struct Adapter {
  Adapter(const Operand& given, const Session& session);

  TensorInfo tensor(const Module& module, Role role) const { return operand->checkpoint.tensor(*module[role]); }
  /// Takes a tensor, or all of them, out of a module. `reason` completes "3 tensors ...".
  void leave_out(Module& module, Role role, const std::string& reason);
  void leave_out(Module& module, const std::string& reason);

  const Operand* operand;
  std::vector<Module> modules;
  std::map<std::string, std::vector<LeftOut>> left_out;  ///< By reason.
  TrainedModel trained_model;
  /// See AdapterConfig.
  bool follows_experts_orientation = false;
  /// Its config gives another rank than its tensors have, so that config's alpha is not used.
  bool has_foreign_config = false;
};

/// The shape of one of a module's tensors, with A as [rank, in] and B as [out, rank] however they are stored.
Shape usual_shape(const CheckpointView& adapter, const Module& module, Role role);

/// PEFT's and mlx-lm's names for an adapter's weights, in the form of ferry_transform's `operand_files`.
const char* weight_file_names();

}  // namespace ferry::lora
