// The loops of the merge methods. Each instruction set gives the same bits.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace ferry::methods {

/// Several runs of values that lie `stride` apart, one for each model.
struct Stack {
  const float* values;
  std::size_t stride;
  std::size_t models;
  std::size_t count;
};

/// Runs of `count` BF16 values, one for each input.
struct Bf16Stack {
  const std::uint16_t* leading;  ///< The first input's.
  const std::uint16_t* others;   ///< They follow one another.
  std::size_t inputs;
  std::size_t count;
};

/// The dot products of two runs, with themselves and with each other.
struct PairProducts {
  double first;
  double both;
  double second;
};

struct Election {
  const float* weights;  ///< For each model.
  bool weighs_votes;     ///< The signs are elected after weighing, and not before.
  bool normalises;       ///< The sum is divided by that of the agreeing weights.
  float least_divisor;   ///< For that. With 0, a divisor of 0 counts as 1.
  float factor;
};

struct Kernels {
  const char* instruction_set;
  void (*scale)(float* values, std::size_t count, float factor);
  void (*add_scaled)(float* sums, const float* values, std::size_t count, float factor);
  /// Adds `factor * (values - base)`.
  void (*add_difference)(float* sums, const float* values, const float* base, std::size_t count, float factor);
  void (*subtract)(float* values, const float* base, std::size_t count);
  /// Makes floats of the BF16 values that fill the second half of their memory, less `base` unless that is null.
  void (*widen_bf16)(float* values, const float* base, std::size_t count);
  double (*dot)(const float* one, const float* other, std::size_t count);
  /// As `scale` and `add_scaled` give it, or with `has_base` as `add_difference` does, but in one sweep.
  void (*weigh_bf16)(float* sums, const Bf16Stack& stack, bool has_base, const float* weights);
  /// The same sums, rounded to BF16. They may replace the leading input. Returns whether all of them are finite.
  bool (*weigh_and_round_bf16)(std::uint16_t* sums, const Bf16Stack& stack, bool has_base, const float* weights);
  /// Of a stack of two. Short runs are summed in F32, so huge values give a result that is not finite.
  PairProducts (*dot_bf16)(const Bf16Stack& stack);
  double (*sum_magnitudes)(const float* values, std::size_t count);
  /// Keys that have the order of the magnitudes.
  void (*magnitude_keys)(const float* values, std::size_t count, std::uint32_t* keys);
  /// Gathers the keys whose upper half is `upper`, and returns how many there are. `found` has room for 16 more.
  std::size_t (*select_keys)(const std::uint32_t* keys, std::size_t count, std::uint32_t upper, std::uint32_t* found);
  /// Makes those values zero whose keys are not from `least` to `most`. A NaN stays.
  void (*keep_between)(float* values, std::size_t count, std::uint32_t least, std::uint32_t most);
  /// Gives each of the elements from `first` on a number below 2^32, which depends on the seed and its index alone.
  void (*draw)(std::uint64_t seed, std::uint64_t first, std::size_t count, std::uint32_t* numbers);
  /// Makes those values zero whose numbers from `draw` would not be below `limit`.
  void (*keep_drawn)(std::uint64_t seed, std::uint64_t first, std::size_t count, float* values, std::uint32_t limit);
  /// Adds to each sum the weighted values that have the sign of their total.
  void (*add_elected)(float* sums, const Stack& differences, const Election& election);
};

/// Those that this processor can run, the fastest first.
std::vector<Kernels> supported_kernels();

}  // namespace ferry::methods
