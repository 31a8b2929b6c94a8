#include "ggml/tensor_types.hpp"

namespace ferry::ggml {

std::optional<Dtype> dtype_of(std::uint32_t type_number) {
  for (const auto& [number, type] : tensor_types) {
    if (number == type_number) return type;
  }
  return std::nullopt;
}

std::optional<std::uint32_t> type_number_of(const Dtype& type) {
  for (const auto& [number, known] : tensor_types) {
    if (known == type) return number;
  }
  return std::nullopt;
}

bool has_whole_rows(const Dtype& type, ShapeView shape) {
  return (shape.empty() ? 1 : shape.back()) % type.block_elements == 0;
}

}  // namespace ferry::ggml
