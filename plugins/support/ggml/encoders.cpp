// Each encoder has the kernels fit its groups, rounds the scales to what the block can store, and packs the fields.
// blocks.cpp lists the fields of each type.
#include "ggml/encoders.hpp"

#include <cmath>

#include "common/small_floats.hpp"
#include "ggml/tensor_types.hpp"

namespace ferry::ggml {
namespace {

constexpr std::size_t small_block = 32;
constexpr std::size_t k_block = 256;
using BatchLevels = std::array<std::int8_t, batch_weights>;

/// Rounds ties to even. What is too large, or no number, becomes infinite.
std::uint16_t float_to_f16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t magnitude = bits & 0x7FFFFFFFU;
  // The last place of 0.5 is that of a subnormal F16, so the sum does the rounding.
  const std::uint32_t subnormal =
      std::bit_cast<std::uint32_t>(std::fabs(value) + 0.5F) - std::bit_cast<std::uint32_t>(0.5F);
  const std::uint32_t normal = (magnitude - ((127U - 15) << 23U) + 0xFFF + (magnitude >> 13U & 1U)) >> 13U;
  const bool is_subnormal = magnitude < std::bit_cast<std::uint32_t>(0x1p-14F);
  return std::uint16_t((is_subnormal ? subnormal : std::min(normal, 0x7C00U)) | (bits >> 16U & 0x8000U));
}

/// What the kernels' Rounder does, without bounds.
int nearest(float value) {
  return (std::bit_cast<std::int32_t>(value + rounding_magic) & mantissa_mask) - (mantissa_mask + 1) / 2;
}

float reciprocal_or_zero(float scale) { return scale == 0 ? 0 : 1 / scale; }

/// Appends the fields of blocks.
class Packer {
 public:
  explicit Packer(std::uint8_t* blocks) : next_(blocks) {}

  bool are_halves_finite() const { return largest_half_ < 0x7C00; }

  void half(float value) {
    const std::uint16_t bits = float_to_f16(value);
    largest_half_ = std::max(largest_half_, bits & 0x7FFFU);
    put(bits);
  }

  template <class Field>
  void put(const Field& field) {
    copy<sizeof field>(&field);
  }

  template <std::size_t count>
  void copy(const void* bytes) {
    std::memcpy(next_, bytes, count);
    next_ += count;
  }

  /// Takes `bits` of each level, from `lowest_bit` up. `run` bytes get their lowest fields first, then all the next.
  template <std::size_t count, unsigned bits, std::size_t run, unsigned lowest_bit = 0>
  void fields(const std::int8_t* levels) {
    constexpr std::size_t per_byte = 8 / bits;
    constexpr std::uint64_t mask = 0x0101010101010101U * ((1U << bits) - 1);
    for (std::size_t start = 0; start < count; start += run * per_byte) {
      std::array<std::uint64_t, run / 8> packed{};
      for (std::size_t field = 0; field < per_byte; ++field) {
        std::array<std::uint64_t, run / 8> words;
        std::memcpy(words.data(), levels + start + field * run, run);
        for (std::size_t at = 0; at < words.size(); ++at)
          packed[at] |= (words[at] >> lowest_bit & mask) << (field * bits);
      }
      put(packed);
    }
  }

  /// The fifth bits of 32 levels, in order.
  void fifth_bits(const std::int8_t* levels) {
    std::array<std::uint64_t, 4> words;
    std::memcpy(words.data(), levels, sizeof words);
    // The product moves the lowest bit of byte k to bit k of the top byte.
    for (const std::uint64_t word : words)
      put(std::uint8_t((word >> 4U & 0x0101010101010101U) * 0x0102040810204080U >> 56U));
  }

 private:
  std::uint8_t* next_;
  unsigned largest_half_ = 0;
};

Groups groups_of(const Batch& batch, std::size_t size) {
  return {batch.weights, batch.importance, batch.count / size, size};
}

/// With an importance matrix, every type that has a minimum searches this widely.
constexpr Trials fine_trials(int top) { return {top, -0.9F, 0.05F, 37}; }

// ---- Blocks of 32 ----

bool encode_q8_0(const Batch& batch, std::uint8_t* blocks) {
  const Groups groups = groups_of(batch, small_block);
  Fits fits;
  batch.kernels.find_magnitudes(groups, fits.scale);
  for (std::size_t group = 0; group < groups.count; ++group) {
    fits.scale[group] /= 127;
    const float factor = 1 / fits.scale[group];
    fits.factor[group] = std::isinf(factor) ? 0 : factor;
  }
  BatchLevels levels;
  batch.kernels.round_signed_levels(groups, fits, levels.data());
  Packer out{blocks};
  for (std::size_t group = 0; group < groups.count; ++group) {
    out.half(fits.scale[group]);
    out.copy<small_block>(&levels[group * small_block]);
  }
  return out.are_halves_finite();
}

void small_levels_around_zero(const Batch& batch, int half, Fits& fits, BatchLevels& levels) {
  const Groups groups = groups_of(batch, small_block);
  if (batch.importance != nullptr) {
    batch.kernels.fit_around_zero(groups, half, fits);
    return batch.kernels.round_levels(groups, fits, -half, half - 1, levels.data());
  }
  batch.kernels.find_extremes(groups, fits.scale);
  for (std::size_t group = 0; group < groups.count; ++group) {
    fits.scale[group] /= float(-half);
    fits.origin[group] = 0;
    fits.factor[group] = reciprocal_or_zero(fits.scale[group]);
  }
  batch.kernels.truncate_levels(groups, fits, float(half) + 0.5F, 2 * half - 1, levels.data());
}

void small_levels_with_minimum(const Batch& batch, int top, Fits& fits, BatchLevels& levels) {
  const Groups groups = groups_of(batch, small_block);
  if (batch.importance != nullptr) {
    batch.kernels.fit_with_minimum(groups, fine_trials(top), fits);
    return batch.kernels.round_levels(groups, fits, 0, top, levels.data());
  }
  PerGroup highest;
  batch.kernels.find_ranges(groups, fits.minimum, highest);
  for (std::size_t group = 0; group < groups.count; ++group) {
    fits.scale[group] = (highest[group] - fits.minimum[group]) / float(top);
    fits.origin[group] = fits.minimum[group];
    fits.factor[group] = reciprocal_or_zero(fits.scale[group]);
  }
  batch.kernels.truncate_levels(groups, fits, 0.5F, top, levels.data());
}

/// Q4_0, Q4_1, Q5_0 and Q5_1.
template <int bits, bool has_minimum>
bool encode_small(const Batch& batch, std::uint8_t* blocks) {
  Fits fits;
  BatchLevels levels;
  if constexpr (has_minimum) {
    small_levels_with_minimum(batch, (1 << bits) - 1, fits, levels);
  } else {
    small_levels_around_zero(batch, 1 << (bits - 1), fits, levels);
  }
  Packer out{blocks};
  for (std::size_t group = 0; group < batch.count / small_block; ++group) {
    out.half(fits.scale[group]);
    if constexpr (has_minimum) out.half(fits.minimum[group]);
    if constexpr (bits == 5) out.fifth_bits(&levels[group * small_block]);
    out.fields<small_block, 4, 16>(&levels[group * small_block]);
  }
  return out.are_halves_finite();
}

// ---- Q4_K and Q5_K ----

constexpr std::size_t k_groups = k_block / small_block;
constexpr int top_multiple = 63;
using PerKGroup = std::array<float, k_groups>;

/// A block's scales, or its negated minimums, as 6-bit multiples of one F16.
struct Multiples {
  float unit = 0;
  std::array<std::uint8_t, k_groups> counts{};

  float stored(std::size_t group) const { return f16_to_float(float_to_f16(unit)) * float(counts[group]); }
};

float largest_of(const PerKGroup& values) {
  float largest = 0;
  for (const float value : values) largest = std::max(largest, value);
  return largest;
}

Multiples plain_multiples(const PerKGroup& values) {
  const float largest = largest_of(values);
  const float factor = largest > 0 ? top_multiple / largest : 0;
  Multiples multiples{largest / top_multiple};
  for (std::size_t group = 0; group < k_groups; ++group)
    multiples.counts[group] = std::min<std::uint8_t>(std::uint8_t(nearest(factor * values[group])), top_multiple);
  return multiples;
}

int multiple_near(float exact) { return std::clamp(nearest(exact), 0, top_multiple); }

/// Of nine factors that put the largest value near the top, the one with the least weighted error.
float best_factor(const PerKGroup& values, const PerKGroup& importance) {
  float best = 0;
  float least_error = 0;
  for (const int tenth : {0, -4, -3, -2, -1, 1, 2, 3, 4}) {
    const float factor = (0.1F * float(tenth) + top_multiple) / largest_of(values);
    const float unit = 1 / factor;
    float error = 0;
    for (std::size_t group = 0; group < k_groups; ++group) {
      const float difference = values[group] - unit * float(multiple_near(factor * values[group]));
      error += importance[group] * difference * difference;
    }
    if (tenth != 0 && !(error < least_error)) continue;
    best = factor;
    least_error = error;
  }
  return best;
}

/// Starts from the best factor, and then changes one count at a time while that improves the least-squares fit.
Multiples searched_multiples(const PerKGroup& values, const PerKGroup& importance) {
  constexpr int most_rounds = 5;
  Multiples multiples;
  if (largest_of(values) < negligible) return multiples;
  const float factor = best_factor(values, importance);
  const auto product = [&](std::size_t group, int count) { return importance[group] * values[group] * float(count); };
  const auto square = [&](std::size_t group, int count) { return importance[group] * float(count) * float(count); };
  float products = 0;
  float squares = 0;
  for (std::size_t group = 0; group < k_groups; ++group) {
    multiples.counts[group] = std::uint8_t(multiple_near(factor * values[group]));
    products += product(group, multiples.counts[group]);
    squares += square(group, multiples.counts[group]);
  }
  bool has_changed = true;
  for (int round = 0; round < most_rounds && std::exchange(has_changed, false); ++round) {
    for (std::size_t group = 0; group < k_groups; ++group) {
      float new_products = products - product(group, multiples.counts[group]);
      float new_squares = squares - square(group, multiples.counts[group]);
      if (new_products <= 0 || new_squares <= 0) continue;
      const int count = multiple_near(values[group] * new_squares / new_products);
      new_products += product(group, count);
      new_squares += square(group, count);
      const bool is_better = new_products * new_products * squares > products * products * new_squares;
      if (count == multiples.counts[group] || !is_better) continue;
      multiples.counts[group] = std::uint8_t(count);
      products = new_products;
      squares = new_squares;
      has_changed = true;
    }
  }
  multiples.unit = squares > 0 ? products / squares : 0;
  return multiples;
}

struct KFactors {
  Multiples scales;
  Multiples minimums;
};

KFactors k_factors(const Batch& batch, const Fits& fits, std::size_t first_group) {
  PerKGroup scales;
  PerKGroup minimums;
  for (std::size_t group = 0; group < k_groups; ++group) {
    scales[group] = fits.scale[first_group + group];
    minimums[group] = -fits.minimum[first_group + group];
  }
  if (batch.importance == nullptr) return {plain_multiples(scales), plain_multiples(minimums)};
  PerKGroup importance{};
  for (std::size_t at = 0; at < small_block; ++at) {
    for (std::size_t group = 0; group < k_groups; ++group)
      importance[group] += batch.importance[(first_group + group) * small_block + at];
  }
  return {searched_multiples(scales, importance), searched_multiples(minimums, importance)};
}

/// Takes a group's levels anew, for the scale and minimum as they are stored. With a scale of 0, the search's stay.
void refit(Fits& fits, std::size_t group, float scale, float minimum) {
  if (scale == 0) return;
  fits.origin[group] = minimum;
  fits.factor[group] = 1;
  fits.divisor[group] = scale;
}

std::array<std::uint8_t, 12> six_bit_fields(const KFactors& factors) {
  const auto& scales = factors.scales.counts;
  const auto& minimums = factors.minimums.counts;
  std::array<std::uint8_t, 12> fields;
  for (std::size_t at = 0; at < 4; ++at) {
    fields[at] = std::uint8_t(scales[at] + scales[at + 4] / 16 * 64);
    fields[at + 4] = std::uint8_t(minimums[at] + minimums[at + 4] / 16 * 64);
    fields[at + 8] = std::uint8_t(scales[at + 4] % 16 + minimums[at + 4] % 16 * 16);
  }
  return fields;
}

template <int bits>
bool encode_k(const Batch& batch, std::uint8_t* blocks) {
  constexpr int top = (1 << bits) - 1;
  constexpr Trials plain_trials = bits == 4 ? Trials{top, -1, 0.1F, 21} : Trials{top, -0.5F, 0.1F, 16};
  const Groups groups = groups_of(batch, small_block);
  Fits fits;
  batch.kernels.fit_with_minimum(groups, batch.importance == nullptr ? plain_trials : fine_trials(top), fits);
  std::array<KFactors, batch_weights / k_block> factors;
  for (std::size_t first = 0; first < groups.count; first += k_groups) {
    const KFactors& of_block = factors[first / k_groups] = k_factors(batch, fits, first);
    for (std::size_t group = 0; group < k_groups; ++group)
      refit(fits, first + group, of_block.scales.stored(group), -of_block.minimums.stored(group));
  }
  BatchLevels levels;
  batch.kernels.round_levels(groups, fits, 0, top, levels.data());
  Packer out{blocks};
  for (std::size_t block = 0; block < batch.count / k_block; ++block) {
    out.half(factors[block].scales.unit);
    out.half(factors[block].minimums.unit);
    out.put(six_bit_fields(factors[block]));
    if constexpr (bits == 5) out.fields<k_block, 1, 32, 4>(&levels[block * k_block]);
    out.fields<k_block, 4, 32>(&levels[block * k_block]);
  }
  return out.are_halves_finite();
}

// ---- Q6_K ----

constexpr std::size_t q6_group = 16;
constexpr std::size_t q6_groups = k_block / q6_group;

/// A block's scales, as signed multiples of one F16.
struct SignedMultiples {
  float unit = 0;
  std::array<std::int8_t, q6_groups> counts{};
};

SignedMultiples signed_multiples(const float* scales) {
  float extreme = 0;
  for (std::size_t group = 0; group < q6_groups; ++group) {
    if (std::fabs(scales[group]) > std::fabs(extreme)) extreme = scales[group];
  }
  if (std::fabs(extreme) < negligible) return {};
  const float factor = -128 / extreme;
  SignedMultiples multiples{1 / factor};
  for (std::size_t group = 0; group < q6_groups; ++group)
    multiples.counts[group] = std::int8_t(std::min(127, nearest(factor * scales[group])));
  return multiples;
}

bool encode_q6_k(const Batch& batch, std::uint8_t* blocks) {
  constexpr int half = 32;
  const Groups groups = groups_of(batch, q6_group);
  Fits fits;
  batch.kernels.fit_around_zero(groups, half, fits);
  std::array<SignedMultiples, batch_weights / k_block> scales;
  for (std::size_t first = 0; first < groups.count; first += q6_groups) {
    const SignedMultiples& of_block = scales[first / q6_groups] = signed_multiples(&fits.scale[first]);
    const float unit = f16_to_float(float_to_f16(of_block.unit));
    for (std::size_t group = 0; group < q6_groups; ++group)
      refit(fits, first + group, unit * float(of_block.counts[group]), 0);
  }
  BatchLevels levels;
  batch.kernels.round_levels(groups, fits, -half, half - 1, levels.data());
  Packer out{blocks};
  for (std::size_t block = 0; block < batch.count / k_block; ++block) {
    std::int8_t* of_block = &levels[block * k_block];
    if (scales[block].unit == 0) std::fill_n(of_block, k_block, 0);
    out.fields<k_block, 4, 64>(of_block);
    out.fields<k_block, 2, 32, 4>(of_block);
    out.put(scales[block].counts);
    out.half(scales[block].unit);
  }
  return out.are_halves_finite();
}

// ---- Importance ----

float sum_of_squares(std::span<const float> weights) {
  float sum = 0;
  for (const float weight : weights) sum += weight * weight;
  return sum;
}

void weigh_by_row(const Kernels& kernels, std::span<const float> row, float* importance) {
  kernels.stress_large_weights(row.data(), row.size(), sum_of_squares(row) / float(row.size()), importance);
}

void weigh_by_block(const Kernels& kernels, std::span<const float> row, float* importance) {
  for (std::size_t first = 0; first < row.size(); first += k_block) {
    const float base = 2 * sum_of_squares(row.subspan(first, k_block)) / k_block;
    kernels.stress_large_weights(&row[first], k_block, base, importance + first);
  }
}

void weigh_by_column(const Kernels& /*kernels*/, std::span<const float> /*row*/, float* /*importance*/) {}

constexpr std::array known_encoders{
    Encoder{type_named("Q4_0"), encode_small<4, false>, weigh_by_row},
    Encoder{type_named("Q4_1"), encode_small<4, true>, weigh_by_row},
    Encoder{type_named("Q5_0"), encode_small<5, false>, weigh_by_row},
    Encoder{type_named("Q5_1"), encode_small<5, true>, weigh_by_row},
    Encoder{type_named("Q8_0"), encode_q8_0, nullptr},
    Encoder{type_named("Q4_K"), encode_k<4>, weigh_by_block},
    Encoder{type_named("Q5_K"), encode_k<5>, weigh_by_block},
    Encoder{type_named("Q6_K"), encode_q6_k, weigh_by_column},
};

}  // namespace

std::span<const Encoder> encoders() { return known_encoders; }

const Encoder* find_encoder(const Dtype& type) {
  for (const Encoder& encoder : known_encoders) {
    if (encoder.dtype == type) return &encoder;
  }
  return nullptr;
}

}  // namespace ferry::ggml
