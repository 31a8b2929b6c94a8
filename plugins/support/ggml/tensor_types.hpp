// ggml's tensor types, by the numbers that a file gives them.
#pragma once

#include "ferry/dtype.hpp"

namespace ferry::ggml {

// The numbers left out are of types that ggml has withdrawn.
inline constexpr std::array<std::pair<std::uint32_t, Dtype>, 35> tensor_types{{
    {0, dtype::f32},
    {1, dtype::f16},
    {2, {"Q4_0", 32, 18}},
    {3, {"Q4_1", 32, 20}},
    {6, {"Q5_0", 32, 22}},
    {7, {"Q5_1", 32, 24}},
    {8, {"Q8_0", 32, 34}},
    {9, {"Q8_1", 32, 36}},  // As in ggml. The Python package still has the older 40 bytes.
    {10, {"Q2_K", 256, 84}},
    {11, {"Q3_K", 256, 110}},
    {12, {"Q4_K", 256, 144}},
    {13, {"Q5_K", 256, 176}},
    {14, {"Q6_K", 256, 210}},
    {15, {"Q8_K", 256, 292}},
    {16, {"IQ2_XXS", 256, 66}},
    {17, {"IQ2_XS", 256, 74}},
    {18, {"IQ3_XXS", 256, 98}},
    {19, {"IQ1_S", 256, 50}},
    {20, {"IQ4_NL", 32, 18}},
    {21, {"IQ3_S", 256, 110}},
    {22, {"IQ2_S", 256, 82}},
    {23, {"IQ4_XS", 256, 136}},
    {24, dtype::i8},
    {25, dtype::i16},
    {26, dtype::i32},
    {27, dtype::i64},
    {28, dtype::f64},
    {29, {"IQ1_M", 256, 56}},
    {30, dtype::bf16},
    {34, {"TQ1_0", 256, 54}},
    {35, {"TQ2_0", 256, 66}},
    {39, {"MXFP4", 32, 17}},
    {40, {"NVFP4", 64, 36}},
    {41, {"Q1_0", 128, 18}},
    {42, {"Q2_0", 64, 18}},
}};

/// Does not compile for a name that is not in the table.
consteval Dtype type_named(std::string_view name) {
  return std::find_if(tensor_types.begin(), tensor_types.end(),
                      [name](const auto& one) { return one.second.name == name; })
      ->second;
}

std::optional<Dtype> dtype_of(std::uint32_t type_number);
std::optional<std::uint32_t> type_number_of(const Dtype& type);

/// ggml lets no block reach from one row into the next.
bool has_whole_rows(const Dtype& type, ShapeView shape);

}  // namespace ferry::ggml
