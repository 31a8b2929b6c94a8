// The arithmetic that is not a matrix product. Each result depends only on the values, not on their address.
#pragma once

#include <span>

namespace ferry::lora {

void add_scaled(std::span<float> values, const float* addends, float factor);
void multiply(std::span<float> values, float factor);
void multiply_each(std::span<float> values, const float* factors);
double sum_of_squares(std::span<const float> values);
void add_squares(std::span<const float> values, double* sums);

}  // namespace ferry::lora
