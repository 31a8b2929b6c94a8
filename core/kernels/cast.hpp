// Casting by dtype.
#pragma once

#include "ferry/dtype.hpp"
#include "kernels/overflow.hpp"

namespace ferry::core {

/// Takes "BF16", "bf16", "bfloat16", "half", "fp32" and the like.
Dtype castable_dtype_named(std::string_view name);

void cast(const Dtype& from, const Dtype& to, std::span<const std::byte> in, std::byte* out,
          Overflow on_overflow = Overflow::error);

}  // namespace ferry::core
