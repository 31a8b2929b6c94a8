// The parameters in which transformers keeps all experts of a layer.
#pragma once

#include <array>
#include <string_view>

namespace ferry::models {

/// The module that has them.
inline constexpr std::string_view experts_module = "experts";

/// [experts, 2 * size, hidden] and [experts, hidden, size], or in a few models each with its last axes swapped.
inline constexpr std::string_view gate_up_parameter = "gate_up_proj";
inline constexpr std::string_view down_parameter = "down_proj";

/// In the order in which that module registers those that it has.
inline constexpr auto expert_parameters = std::to_array<std::string_view>(
    {gate_up_parameter, "gate_up_proj_bias", "gate_proj", "up_proj", down_parameter, "down_proj_bias"});

}  // namespace ferry::models
