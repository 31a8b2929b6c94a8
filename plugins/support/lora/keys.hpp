// What the name of an adapter's tensor says about it.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "ferry/checkpoint_view.hpp"

namespace ferry::lora {

/// What PEFT puts before the path of every module.
inline constexpr std::string_view peft_prefix = "base_model.model.";

/// What a tensor is to its module. `weight` and `bias` are saved whole, and replace the base's.
enum class Role { a, b, alpha, magnitude, b_bias, diff, diff_b, weight, bias };
inline constexpr std::size_t role_count = std::size_t(Role::bias) + 1;

struct Key {
  std::string module;
  std::optional<Role> role;      ///< None for a tensor of another method.
  std::string_view method = {};  ///< That method's name.
  bool is_embedding = false;
  bool is_copy = false;  ///< It lies in the wrapper that PEFT puts around each of its `modules_to_save`.
  /// How many wrappers lie around that of a pair. PEFT nests one for each parameter that it targets in a module.
  std::size_t depth = 0;
};

/// Parses the names of one checkpoint. What some of them mean depends on the others.
class Keys {
 public:
  explicit Keys(const CheckpointView& checkpoint);

  /// A name that no dialect knows is taken for a tensor that was saved whole.
  Key parse(std::string_view name) const;

  /// Whether the pairs are named as mlx-lm names them.
  bool are_mlx() const { return are_mlx_; }
  /// Whether the pairs are named as by a library that writes an adapter_config.json.
  bool may_have_config() const { return are_mlx_ || has_peft_pairs_; }
  /// Whether the names are those of a model in memory, with PEFT's layers in it.
  bool are_of_live_model() const { return has_base_layers_ || !adapter_names_.empty(); }

 private:
  std::string without_scaffolding(std::string_view name) const;

  std::set<std::string_view> adapter_names_;  ///< Such as "default".
  bool are_mlx_ = false;
  bool has_peft_pairs_ = false;
  bool has_base_layers_ = false;
};

/// Whether a live model has this tensor only because of its adapter.
bool is_added_by_peft(std::string_view name);
/// Whether it is the untrained original of a module that PEFT trained as a copy.
bool is_original_of_copy(std::string_view name);
/// What any other tensor of a live model was called before PEFT wrapped the model.
std::string name_before_peft(std::string_view name);

}  // namespace ferry::lora
