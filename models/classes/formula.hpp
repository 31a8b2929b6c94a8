// The table's formulas for sizes, such as "num_attention_heads head_dim *".
#pragma once

#include <optional>

#include "ferry/value.hpp"

namespace ferry::models {

/// None if the formula is unknown, or uses a key that the config does not state as a positive integer.
std::optional<std::uint64_t> evaluate(std::string_view formula, const Value& config);

}  // namespace ferry::models
