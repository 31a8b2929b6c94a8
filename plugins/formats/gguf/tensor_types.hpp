// ggml's tensor types, by the numbers that a file gives them.
#pragma once

#include "ferry/dtype.hpp"

namespace ferry::gguf {

std::optional<Dtype> dtype_of(std::uint32_t type_number);
std::optional<std::uint32_t> type_number_of(const Dtype& type);

/// ggml lets no block reach from one row into the next.
bool has_whole_rows(const Dtype& type, ShapeView shape);

}  // namespace ferry::gguf
