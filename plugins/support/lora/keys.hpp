// What the name of an adapter's tensor says about it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace ferry::lora {

/// What a tensor is to its module. `weight` and `bias` are saved whole, and replace the base's.
enum class Role { a, b, alpha, magnitude, b_bias, diff, diff_b, weight, bias };
inline constexpr std::size_t role_count = std::size_t(Role::bias) + 1;

struct Key {
  std::string module;
  std::optional<Role> role;      ///< None for a tensor of another method.
  std::string_view method = {};  ///< That method's name.
  bool is_embedding = false;
};

/// A name that no dialect knows is taken for a tensor that was saved whole.
Key parse_key(std::string_view name);

}  // namespace ferry::lora
