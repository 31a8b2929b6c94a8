// The results must equal llama.cpp's bit for bit, so every sum runs in its order and no product is fused. That rules
// out spreading a group over a vector. Instead each lane takes a whole group, and does what scalar code would:
//
//   in memory   a0 a1 .. a31  b0 b1 .. b31  c0 ..        as vectors   [a0 b0 c0 ..] [a1 b1 c1 ..] .. [a31 b31 c31 ..]
//
// Highway includes this file once for each instruction set.
#include "ggml/kernels.hpp"

#include <algorithm>
#include <bit>

#include "common/dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ggml/kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ferry::ggml::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::CappedTag<float, 16>;
using Floats = hn::Vec<FloatTag>;
constexpr FloatTag floats;
constexpr hn::RebindToSigned<FloatTag> integers;
constexpr hn::Rebind<std::int8_t, FloatTag> bytes;
constexpr std::size_t lanes = hn::MaxLanes(floats);
constexpr std::size_t widest_group = 32;
static_assert(read_padding % (lanes * widest_group) == 0);

HWY_INLINE Floats all(float value) { return hn::Set(floats, value); }
HWY_INLINE Floats load(const float* from) { return hn::LoadU(floats, from); }
HWY_INLINE void store(Floats values, PerGroup& to, std::size_t group) { hn::StoreU(values, floats, &to[group]); }

/// As many groups as there are lanes. `at[i]` has weight i of each.
struct Columns {
  Floats at[widest_group];
};

/// Sorts the elements of some vectors by the low bits of their positions: parts the even from the odd, once for each
/// bit.
template <std::size_t count>
HWY_INLINE void deal([[maybe_unused]] Floats (&held)[count]) {
#if HWY_TARGET != HWY_SCALAR
#pragma GCC unroll 3
  for (std::size_t bit = 1; bit < count; bit *= 2) {
#pragma GCC unroll 8
    for (std::size_t at = 0; at < count; ++at) {
      if ((at & bit) != 0) continue;
      const Floats odd = hn::ConcatOdd(floats, held[at + bit], held[at]);
      held[at] = hn::ConcatEven(floats, held[at + bit], held[at]);
      held[at + bit] = odd;
    }
  }
#endif
}

/// Dealing by all the bits of the group size transposes the groups. It takes two rounds, to stay in registers.
template <std::size_t size>
HWY_INLINE void transpose(const float* groups, Columns& columns) {
  constexpr std::size_t first_round = 8;
  for (std::size_t first = 0; first < size; first += first_round) {
    Floats held[first_round];
#pragma GCC unroll 8
    for (std::size_t at = 0; at < first_round; ++at) held[at] = load(groups + (first + at) * lanes);
    deal(held);
#pragma GCC unroll 8
    for (std::size_t at = 0; at < first_round; ++at) columns.at[first + at] = held[at];
  }
  for (std::size_t first = 0; first < first_round; ++first) {
    Floats held[size / first_round];
    for (std::size_t at = 0; at < size / first_round; ++at) held[at] = columns.at[first + at * first_round];
    deal(held);
    for (std::size_t at = 0; at < size / first_round; ++at) columns.at[first + at * first_round] = held[at];
  }
}

HWY_NOINLINE void load_columns(const float* values, const Groups& groups, std::size_t first_group, Columns& columns) {
  const float* first = values + first_group * groups.size;
  if (groups.size == widest_group) return transpose<widest_group>(first, columns);
  transpose<widest_group / 2>(first, columns);
}

/// The nearest integer within bounds. Beyond 2^22 only the low bits count, as in llama.cpp.
class Rounder {
 public:
  Rounder(int lowest, int highest)
      : lowest_(rounding_magic + float(lowest)), highest_(rounding_magic + float(highest)) {}

  HWY_INLINE Floats operator()(Floats value) const {
    const Floats mask = hn::BitCast(floats, hn::Set(integers, mantissa_mask));
    const Floats shifted = hn::OrAnd(all(0x1p23F), value + all(rounding_magic), mask);
    return hn::Min(hn::Max(shifted, all(lowest_)), all(highest_)) - all(rounding_magic);
  }

 private:
  float lowest_;
  float highest_;
};

HWY_INLINE Floats extreme_of(const Columns& weights, std::size_t size) {
  Floats extreme = all(0);
  Floats largest = all(0);
  for (std::size_t at = 0; at < size; ++at) {
    extreme = hn::IfThenElse(hn::Abs(weights.at[at]) > largest, weights.at[at], extreme);
    largest = hn::Max(largest, hn::Abs(weights.at[at]));
  }
  return extreme;
}

/// Unlike Min and Max, it keeps the first of +0 and -0 on every processor.
HWY_INLINE void range_of(const Columns& weights, Floats& lowest, Floats& highest) {
  lowest = highest = weights.at[0];
  for (const Floats& weight : weights.at) {
    lowest = hn::IfThenElse(weight < lowest, weight, lowest);
    highest = hn::IfThenElse(weight > highest, weight, highest);
  }
}

float largest_magnitude(const float* weights, std::size_t count) {
  // As integers, the magnitudes of floats keep their order, and NaN comes above them all.
  auto largest = hn::Zero(integers);
  std::size_t at = 0;
  for (; at + lanes <= count; at += lanes)
    largest = hn::Max(largest, hn::BitCast(integers, hn::Abs(load(weights + at))));
  std::int32_t bits = hn::GetLane(hn::MaxOfLanes(integers, largest));
  for (; at < count; ++at) bits = std::max(bits, std::bit_cast<std::int32_t>(weights[at]) & INT32_MAX);
  return std::bit_cast<float>(bits);
}

SquareSums sum_squares(const float* weights, const float* approximations, std::size_t count) {
  constexpr hn::CappedTag<double, 8> doubles;
  constexpr hn::Rebind<float, decltype(doubles)> narrow;
  auto of_errors = hn::Zero(doubles);
  auto of_weights = hn::Zero(doubles);
  std::size_t at = 0;
  for (; at + hn::Lanes(doubles) <= count; at += hn::Lanes(doubles)) {
    const auto weight = hn::PromoteTo(doubles, hn::LoadU(narrow, weights + at));
    const auto error = hn::PromoteTo(doubles, hn::LoadU(narrow, approximations + at)) - weight;
    of_errors = of_errors + error * error;
    of_weights = of_weights + weight * weight;
  }
  SquareSums sums{hn::GetLane(hn::SumOfLanes(doubles, of_errors)), hn::GetLane(hn::SumOfLanes(doubles, of_weights))};
  for (; at < count; ++at) {
    const double error = double(approximations[at]) - double(weights[at]);
    sums.of_errors += error * error;
    sums.of_weights += double(weights[at]) * double(weights[at]);
  }
  return sums;
}

void stress_large_weights(const float* weights, std::size_t count, float base, float* importance) {
  for (std::size_t at = 0; at < count; at += lanes) {
    const Floats weight = load(weights + at);
    hn::StoreU(load(importance + at) * hn::Sqrt(all(base) + weight * weight), floats, importance + at);
  }
}

void find_extremes(const Groups& groups, PerGroup& extremes) {
  Columns weights;
  for (std::size_t group = 0; group < groups.count; group += lanes) {
    load_columns(groups.weights, groups, group, weights);
    store(extreme_of(weights, widest_group), extremes, group);
  }
}

// Which weight is the largest does not matter here, so the groups need not be transposed first.
void find_magnitudes(const Groups& groups, PerGroup& magnitudes) {
  for (std::size_t group = 0; group < groups.count; group += lanes) {
    Floats largest[lanes];
    for (std::size_t lane = 0; lane < lanes; ++lane) {
      const float* weights = groups.weights + (group + lane) * widest_group;
      largest[lane] = hn::Abs(load(weights));
      for (std::size_t at = lanes; at < widest_group; at += lanes)
        largest[lane] = hn::Max(largest[lane], hn::Abs(load(weights + at)));
    }
#if HWY_TARGET != HWY_SCALAR
    // Each round halves the lanes that a group has, and puts two vectors' groups into one.
    for (std::size_t pairs = lanes / 2; pairs > 0; pairs /= 2) {
      for (std::size_t at = 0; at < pairs; ++at) {
        largest[at] = hn::Max(hn::ConcatEven(floats, largest[2 * at + 1], largest[2 * at]),
                              hn::ConcatOdd(floats, largest[2 * at + 1], largest[2 * at]));
      }
    }
#endif
    store(largest[0], magnitudes, group);
  }
}

void find_ranges(const Groups& groups, PerGroup& lowest, PerGroup& highest) {
  Columns weights;
  for (std::size_t group = 0; group < groups.count; group += lanes) {
    load_columns(groups.weights, groups, group, weights);
    Floats low;
    Floats high;
    range_of(weights, low, high);
    store(low, lowest, group);
    store(high, highest, group);
  }
}

/// Without an importance matrix, a weight counts by its magnitude plus its group's RMS.
HWY_INLINE void importance_by_magnitude(const Columns& weights, Columns& importance) {
  Floats squares = all(0);
  for (const Floats& weight : weights.at) squares = squares + weight * weight;
  const Floats rms = hn::Sqrt(squares / all(widest_group));
  for (std::size_t at = 0; at < widest_group; ++at) importance.at[at] = rms + hn::Abs(weights.at[at]);
}

HWY_INLINE Floats error_of(const Columns& weights, const Columns& importance, const Columns& levels, Floats scale,
                           Floats minimum) {
  Floats error = all(0);
#pragma GCC unroll 4
  for (std::size_t at = 0; at < widest_group; ++at) {
    const Floats difference = scale * levels.at[at] + minimum - weights.at[at];
    error = error + importance.at[at] * (difference * difference);
  }
  return error;
}

/// Starts from the plain range. Each trial takes levels by another multiplier, fits a line through them by weighted
/// least squares, and is kept if its error is less. Its minimum is then the origin of the later trials.
HWY_INLINE void fit_lanes_with_minimum(const Columns& weights, const Columns& importance, const Trials& trials,
                                       std::size_t group, Fits& fits) {
  const Floats zero = all(0);
  Floats minimum;
  Floats highest;
  range_of(weights, minimum, highest);
  minimum = hn::IfThenZeroElse(minimum > zero, minimum);
  const auto is_flat = highest == minimum;
  const Floats flat_minimum = minimum;

  const Rounder round{0, trials.top};
  Floats origin = minimum;
  Floats factor = all(float(trials.top)) / (highest - minimum);
  Floats scale = all(1) / factor;
  Columns levels;
  Floats total = zero;
  Floats sum = zero;
  for (std::size_t at = 0; at < widest_group; ++at) {
    levels.at[at] = round(factor * (weights.at[at] - minimum));
    total = total + importance.at[at];
    sum = sum + importance.at[at] * weights.at[at];
  }
  Floats least_error = error_of(weights, importance, levels, scale, minimum);

  for (int trial = 0; trial < trials.count; ++trial) {
    const Floats multiplier = all(trials.first + trials.step * float(trial) + float(trials.top)) / (highest - minimum);
    Floats of_levels = zero;
    Floats of_squares = zero;
    Floats of_products = zero;
#pragma GCC unroll 4
    for (std::size_t at = 0; at < widest_group; ++at) {
      const Floats level = levels.at[at] = round(multiplier * (weights.at[at] - minimum));
      const Floats counted = importance.at[at] * level;
      of_levels = of_levels + counted;
      of_squares = of_squares + counted * level;
      of_products = of_products + counted * weights.at[at];
    }
    const Floats determinant = total * of_squares - of_levels * of_levels;
    const Floats intercept = (of_squares * sum - of_levels * of_products) / determinant;
    // The formats cannot store a minimum above zero.
    const auto is_above = intercept > zero;
    const Floats new_minimum = hn::IfThenZeroElse(is_above, intercept);
    const Floats new_scale = hn::IfThenElse(is_above, of_products, total * of_products - sum * of_levels) /
                             hn::IfThenElse(is_above, of_squares, determinant);
    const Floats error = error_of(weights, importance, levels, new_scale, new_minimum);

    const auto is_better = hn::And(determinant > zero, error < least_error);
    least_error = hn::IfThenElse(is_better, error, least_error);
    factor = hn::IfThenElse(is_better, multiplier, factor);
    origin = hn::IfThenElse(is_better, minimum, origin);
    scale = hn::IfThenElse(is_better, new_scale, scale);
    minimum = hn::IfThenElse(is_better, new_minimum, minimum);
  }
  store(hn::IfThenZeroElse(is_flat, scale), fits.scale, group);
  store(hn::IfThenElse(is_flat, flat_minimum, minimum), fits.minimum, group);
  store(hn::IfThenZeroElse(is_flat, origin), fits.origin, group);
  store(hn::IfThenZeroElse(is_flat, factor), fits.factor, group);
  store(all(1), fits.divisor, group);
}

void fit_with_minimum(const Groups& groups, const Trials& trials, Fits& fits) {
  Columns weights;
  Columns importance;
  for (std::size_t group = 0; group < groups.count; group += lanes) {
    load_columns(groups.weights, groups, group, weights);
    if (groups.importance == nullptr) {
      importance_by_magnitude(weights, importance);
    } else {
      load_columns(groups.importance, groups, group, importance);
    }
    fit_lanes_with_minimum(weights, importance, trials, group, fits);
  }
}

/// Gives the extreme weight the lowest level, and then tries to put it up to 0.9 to either side of that.
HWY_INLINE void fit_lanes_around_zero(const Columns& weights, const Columns& importance, std::size_t size, int half,
                                      std::size_t group, Fits& fits) {
  constexpr auto tenths = std::to_array({0, -9, -8, -7, -6, -5, -4, -3, -2, -1, 1, 2, 3, 4, 5, 6, 7, 8, 9});
  const Floats zero = all(0);
  const Floats extreme = extreme_of(weights, size);
  const Rounder round{-half, half - 1};
  Columns counted;
  for (std::size_t at = 0; at < size; ++at) counted.at[at] = importance.at[at] * weights.at[at];

  Floats factor = zero;
  Floats scale = zero;
  Floats gain = zero;  // By how much the best scale lessens the error.
  for (const int tenth : tenths) {
    const Floats multiplier = all(-(float(half) + 0.1F * float(tenth))) / extreme;
    Floats of_products = zero;
    Floats of_squares = zero;
#pragma GCC unroll 4
    for (std::size_t at = 0; at < size; ++at) {
      const Floats level = round(multiplier * weights.at[at]);
      of_products = of_products + counted.at[at] * level;
      of_squares = of_squares + importance.at[at] * level * level;
    }
    const auto is_better = tenth == 0 ? hn::FirstN(floats, lanes)
                                      : hn::And(of_squares > zero, of_products * of_products > gain * of_squares);
    const Floats new_scale = hn::IfThenZeroElse(of_squares == zero, of_products / of_squares);
    factor = hn::IfThenElse(is_better, multiplier, factor);
    scale = hn::IfThenElse(is_better, new_scale, scale);
    gain = hn::IfThenElse(is_better, new_scale * of_products, gain);
  }
  // A group of zeros gets the lowest level throughout.
  const auto is_zeros = hn::Abs(extreme) < all(negligible);
  store(hn::IfThenZeroElse(is_zeros, scale), fits.scale, group);
  store(hn::IfThenElseZero(is_zeros, all(float(half))), fits.origin, group);
  store(hn::IfThenElse(is_zeros, all(1), factor), fits.factor, group);
  store(all(1), fits.divisor, group);
}

void fit_around_zero(const Groups& groups, int half, Fits& fits) {
  Columns weights;
  Columns importance;
  for (std::size_t group = 0; group < groups.count; group += lanes) {
    load_columns(groups.weights, groups, group, weights);
    if (groups.importance == nullptr) {
      for (std::size_t at = 0; at < groups.size; ++at) importance.at[at] = weights.at[at] * weights.at[at];
    } else {
      load_columns(groups.importance, groups, group, importance);
    }
    fit_lanes_around_zero(weights, importance, groups.size, half, group, fits);
  }
}

/// `level_of(weights, group)` gives floats, whose fractions are dropped.
template <class LevelOf>
HWY_INLINE void store_levels(const Groups& given, std::int8_t* levels, const LevelOf& level_of) {
  const Groups groups = given;  // A copy, which the stores to `levels` cannot alias.
  for (std::size_t group = 0; group < groups.count; ++group) {
    for (std::size_t at = group * groups.size; at < (group + 1) * groups.size; at += lanes) {
      const auto whole = hn::ConvertTo(integers, level_of(load(groups.weights + at), group));
      hn::StoreU(hn::DemoteTo(bytes, whole), bytes, levels + at);
    }
  }
}

void round_levels(const Groups& groups, const Fits& fits, int lowest, int highest, std::int8_t* levels) {
  const Rounder round{lowest, highest};
  store_levels(groups, levels, [&fits, round, lowest](Floats weights, std::size_t group) HWY_ATTR {
    const Floats exact = (weights - all(fits.origin[group])) * all(fits.factor[group]) / all(fits.divisor[group]);
    return round(exact) - all(float(lowest));
  });
}

void truncate_levels(const Groups& groups, const Fits& fits, float bias, int highest, std::int8_t* levels) {
  store_levels(groups, levels, [&fits, bias, highest](Floats weights, std::size_t group) HWY_ATTR {
    const Floats exact = (weights - all(fits.origin[group])) * all(fits.factor[group]);
    return hn::IfThenElseZero(hn::IsFinite(exact), hn::Min(exact + all(bias), all(float(highest))));
  });
}

void round_signed_levels(const Groups& groups, const Fits& fits, std::int8_t* levels) {
  store_levels(groups, levels, [&fits](Floats weights, std::size_t group) HWY_ATTR {
    // A whole half would carry the float just below 0.5 up to 1.
    constexpr float almost_half = 0x1.fffffep-2F;
    const Floats exact = weights * all(fits.factor[group]);
    return exact + hn::CopySignToAbs(all(almost_half), exact);
  });
}

}  // namespace ferry::ggml::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace ferry::ggml::HWY_NAMESPACE {

constexpr Kernels table(const char* instruction_set) {
  return {instruction_set, largest_magnitude, sum_squares,     stress_large_weights,
          find_extremes,   find_magnitudes,   find_ranges,     fit_with_minimum,
          fit_around_zero, round_levels,      truncate_levels, round_signed_levels};
}

}  // namespace ferry::ggml::HWY_NAMESPACE

#if HWY_ONCE
namespace ferry::ggml {

std::vector<Kernels> supported_kernels() { return FERRY_SUPPORTED_KERNELS(table); }

}  // namespace ferry::ggml
#endif
