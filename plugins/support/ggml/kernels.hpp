// The arithmetic of quantising, for each instruction set. All sets give the same bits.
//
// A *group* is a run of 16 or 32 weights that share a scale. Each weight becomes a small integer, its *level*.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace ferry::ggml {

/// The most weights that one call takes where it has a result for each group.
inline constexpr std::size_t batch_weights = 4096;
/// Kernels read weights and their importance up to the next multiple of this. What lies there does not matter.
inline constexpr std::size_t read_padding = 512;

using PerGroup = std::array<float, batch_weights / 16>;

struct Groups {
  const float* weights;
  const float* importance;  ///< How much each weight's error counts. If null, the weights themselves decide.
  std::size_t count;
  std::size_t size;
};

/// A group's weights stand for `scale * level + minimum`. Their levels are `(weight - origin) * factor / divisor`.
struct Fits {
  PerGroup scale, minimum;
  PerGroup origin, factor, divisor;
};

/// The multipliers that a search tries are `first + step * n + top`, over the group's range.
struct Trials {
  int top;  ///< The highest level.
  float first;
  float step;
  int count;
};

struct SquareSums {
  double of_errors = 0;
  double of_weights = 0;
};

struct Kernels {
  const char* instruction_set;

  /// The largest magnitude, or a value that is not finite. `count` may be any number.
  float (*largest_magnitude)(const float* weights, std::size_t count);
  /// `count` may be any number.
  SquareSums (*sum_squares)(const float* weights, const float* approximations, std::size_t count);
  /// Multiplies each importance by sqrt(base + weight squared).
  void (*stress_large_weights)(const float* weights, std::size_t count, float base, float* importance);

  /// Of groups of 32: the first weight of the largest magnitude.
  void (*find_extremes)(const Groups& groups, PerGroup& extremes);
  /// Of groups of 32: the largest magnitude.
  void (*find_magnitudes)(const Groups& groups, PerGroup& magnitudes);
  void (*find_ranges)(const Groups& groups, PerGroup& lowest, PerGroup& highest);
  /// Searches groups of 32 for a scale and a minimum, with levels from 0.
  void (*fit_with_minimum)(const Groups& groups, const Trials& trials, Fits& fits);
  /// Searches for a scale, with levels from -half to half - 1.
  void (*fit_around_zero)(const Groups& groups, int half, Fits& fits);

  /// Rounds ties to even, clamps to [lowest, highest], and counts from `lowest`.
  void (*round_levels)(const Groups& groups, const Fits& fits, int lowest, int highest, std::int8_t* levels);
  /// Without the divisor: adds `bias`, drops the fraction and clamps to `highest`.
  void (*truncate_levels)(const Groups& groups, const Fits& fits, float bias, int highest, std::int8_t* levels);
  /// With the factor alone: rounds ties away from zero.
  void (*round_signed_levels)(const Groups& groups, const Fits& fits, std::int8_t* levels);
};

/// Those that this processor can run, the fastest first.
std::vector<Kernels> supported_kernels();

/// Adding this leaves a small number's nearest integer in the low bits of the sum.
inline constexpr float rounding_magic = 0x1.8p23F;
inline constexpr std::int32_t mantissa_mask = 0x7FFFFF;
/// A group whose largest magnitude is below this counts as zeros.
inline constexpr float negligible = 1e-15F;

}  // namespace ferry::ggml
