#include "loops.hpp"

#include <array>
#include <numeric>

namespace ferry::lora {

void add_scaled(std::span<float> values, const float* addends, float factor) {
  for (float& value : values) value += factor * *addends++;
}

void multiply(std::span<float> values, float factor) {
  for (float& value : values) value *= factor;
}

void multiply_each(std::span<float> values, const float* factors) {
  for (float& value : values) value *= *factors++;
}

void add_squares(std::span<const float> values, double* sums) {
  for (const double value : values) *sums++ += value * value;
}

double sum_of_squares(std::span<const float> values) {
  std::array<double, 16> sums{};
  for (; values.size() > sums.size(); values = values.subspan(sums.size()))
    add_squares(values.first(sums.size()), sums.data());
  add_squares(values, sums.data());
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

}  // namespace ferry::lora
