// Highway includes this file once for each instruction set. The compiler vectorises the plain loops for each.
#include "kernels.hpp"

#include <algorithm>
#include <cstring>

#include "common/dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ferry::merge::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Sums are kept apart for this many places, whatever the width of a vector, so that their order is always the same.
constexpr std::size_t partial_sums = 32;
constexpr std::uint32_t infinity_key = 0xFF000000;

void scale(float* values, std::size_t count, float factor) {
  for (std::size_t at = 0; at < count; ++at) values[at] *= factor;
}

void add_scaled(float* __restrict sums, const float* __restrict values, std::size_t count, float factor) {
  for (std::size_t at = 0; at < count; ++at) sums[at] += factor * values[at];
}

void add_difference(float* __restrict sums, const float* __restrict values, const float* __restrict base,
                    std::size_t count, float factor) {
  for (std::size_t at = 0; at < count; ++at) sums[at] += factor * (values[at] - base[at]);
}

void subtract(float* __restrict values, const float* __restrict base, std::size_t count) {
  for (std::size_t at = 0; at < count; ++at) values[at] -= base[at];
}

template <class Term>
HWY_INLINE double sum_of(std::size_t count, const Term& term) {
  double sums[partial_sums] = {};
  std::size_t at = 0;
  for (; at + partial_sums <= count; at += partial_sums) {
    for (std::size_t place = 0; place < partial_sums; ++place) sums[place] += term(at + place);
  }
  double total = 0;
  for (; at < count; ++at) total += term(at);
  for (const double sum : sums) total += sum;
  return total;
}

double dot(const float* one, const float* other, std::size_t count) {
  return sum_of(count, [=](std::size_t at) HWY_ATTR { return double(one[at]) * double(other[at]); });
}

double sum_magnitudes(const float* values, std::size_t count) {
  return sum_of(count, [=](std::size_t at) HWY_ATTR { return double(__builtin_fabsf(values[at])); });
}

/// Vectors of neighbouring BF16 values, and where their F32 sums go.
struct InOrder {
  float* sums;

  template <class Tag>
  static HWY_INLINE hn::Vec<Tag> load(Tag tag, const std::uint16_t* values, std::size_t part) {
    const auto halves = hn::LoadU(hn::Rebind<std::uint16_t, Tag>{}, values + part * hn::Lanes(tag));
    return hn::BitCast(tag, hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToUnsigned<Tag>{}, halves)));
  }

  template <class Tag, std::size_t vectors>
  HWY_INLINE void store(Tag tag, const hn::Vec<Tag> (&sum)[vectors], std::size_t at) const {
    for (std::size_t part = 0; part < vectors; ++part) hn::StoreU(sum[part], tag, sums + at + part * hn::Lanes(tag));
  }
};

/// One vector of the even values and one of the odd ones. Two values share a 32-bit lane, so neither widening them nor
/// rounding them back to BF16 moves anything between lanes.
struct EvenAndOdd {
  std::uint16_t* sums;

  template <class Tag>
  static HWY_INLINE hn::Vec<Tag> load(Tag tag, const std::uint16_t* values, std::size_t part) {
    const hn::RebindToUnsigned<Tag> words;
    const auto pairs = hn::LoadU(words, reinterpret_cast<const std::uint32_t*>(values) + part / 2 * hn::Lanes(tag));
    return hn::BitCast(tag, part % 2 == 0 ? hn::ShiftLeft<16>(pairs) : hn::And(pairs, hn::Set(words, upper_half)));
  }

  template <class Tag, std::size_t vectors>
  HWY_INLINE void store(Tag tag, const hn::Vec<Tag> (&sum)[vectors], std::size_t at) const {
    const hn::RebindToUnsigned<Tag> words;
    for (std::size_t part = 0; part < vectors; part += 2) {
      const auto pairs = joined(words, hn::ShiftRight<16>(rounded(words, sum[part])), rounded(words, sum[part + 1]));
      hn::StoreU(pairs, words, reinterpret_cast<std::uint32_t*>(sums + at) + part / 2 * hn::Lanes(tag));
    }
  }

 private:
  static constexpr std::uint32_t upper_half = 0xFFFF0000;

  /// The lower halves of `lower`, whose upper ones are zero, with the upper halves of `upper`.
  template <class Words>
  static HWY_INLINE hn::Vec<Words> joined(Words words, hn::Vec<Words> lower, hn::Vec<Words> upper) {
#if HWY_TARGET == HWY_SCALAR
    return hn::Or(lower, hn::And(upper, hn::Set(words, upper_half)));
#else
    const hn::Repartition<std::uint16_t, Words> halves;
    return hn::BitCast(words, hn::OddEven(hn::BitCast(halves, upper), hn::BitCast(halves, lower)));
#endif
  }

  /// The upper half is the nearest BF16. A NaN that came of BF16 values has no lower bits, and so stays one.
  template <class Words, class Floats>
  static HWY_INLINE hn::Vec<Words> rounded(Words words, Floats values) {
    const auto bits = hn::BitCast(words, values);
    return hn::Add(hn::Add(bits, hn::Set(words, 0x7FFF)), hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1)));
  }
};

constexpr hn::CappedTag<float, 16> floats;
// Several vectors at a time share the work of stepping from one input to the next.
constexpr std::size_t vectors_per_step = 4;
constexpr std::size_t values_per_step = vectors_per_step * hn::MaxLanes(floats);

/// Weighs the first `count` values, which must be a multiple of `values_per_step`.
/// With `known_inputs`, which may be 0, the loop over the inputs is unrolled and their weights stay in registers.
template <bool has_base, std::size_t known_inputs, class Order>
void weigh_steps(const Order order, const Bf16Stack stack, std::size_t count, const float* given_weights) {
  const std::size_t inputs = known_inputs == 0 ? stack.inputs : known_inputs;
  float own_weights[known_inputs + 1] = {};  // A copy, which the stores cannot alias.
  if (known_inputs > 0) std::copy_n(given_weights, has_base ? inputs - 1 : inputs, own_weights);
  const float* weights = known_inputs > 0 ? own_weights : given_weights;
  for (std::size_t at = 0; at < count; at += values_per_step) {
    const std::uint16_t* values = stack.values + at;
    hn::Vec<decltype(floats)> first[vectors_per_step];
    hn::Vec<decltype(floats)> sum[vectors_per_step];
    for (std::size_t part = 0; part < vectors_per_step; ++part) {
      first[part] = Order::load(floats, values, part);
      sum[part] = has_base ? first[part] : hn::Mul(first[part], hn::Set(floats, weights[0]));
    }
    for (std::size_t input = 1; input < inputs; ++input) {
      values += stack.count;
      const auto weight = hn::Set(floats, weights[has_base ? input - 1 : input]);
      for (std::size_t part = 0; part < vectors_per_step; ++part) {
        const auto value = Order::load(floats, values, part);
        sum[part] = hn::Add(sum[part], hn::Mul(weight, has_base ? hn::Sub(value, first[part]) : value));
      }
    }
    order.store(floats, sum, at);
  }
}

template <bool has_base, class Order>
auto steps_for(std::size_t inputs) {
  switch (inputs) {
    case 2: return &weigh_steps<has_base, 2, Order>;
    case 3: return &weigh_steps<has_base, 3, Order>;
    case 4: return &weigh_steps<has_base, 4, Order>;
    default: return &weigh_steps<has_base, 0, Order>;
  }
}

/// The values after the last whole step are padded to one more.
template <class Order, class Sum>
void weigh_all(Sum* sums, const Bf16Stack& stack, bool has_base, const float* weights) {
  const auto weigh = has_base ? steps_for<true, Order>(stack.inputs) : steps_for<false, Order>(stack.inputs);
  const std::size_t rest = stack.count % values_per_step;
  const std::size_t whole = stack.count - rest;
  weigh({sums}, stack, whole, weights);
  if (rest == 0) return;
  std::vector<std::uint16_t> padded(stack.inputs * values_per_step);
  for (std::size_t input = 0; input < stack.inputs; ++input)
    std::copy_n(stack.values + input * stack.count + whole, rest, &padded[input * values_per_step]);
  Sum last[values_per_step];
  weigh({last}, {padded.data(), stack.inputs, values_per_step}, values_per_step, weights);
  std::memcpy(sums + whole, last, rest * sizeof(Sum));
}

void weigh_bf16(float* sums, const Bf16Stack& stack, bool has_base, const float* weights) {
  weigh_all<InOrder>(sums, stack, has_base, weights);
}

void weigh_and_round_bf16(std::uint16_t* sums, const Bf16Stack& stack, bool has_base, const float* weights) {
  weigh_all<EvenAndOdd>(sums, stack, has_base, weights);
}

PairProducts dot_bf16(const Bf16Stack& stack) {
  // Each place sums the products of one even and one odd value of a step. After a run its sum is added to one in F64.
  constexpr std::size_t places = 16;
  constexpr std::size_t step = 2 * places;
  constexpr std::size_t run = 32 * step;
  constexpr std::size_t parts = places / hn::MaxLanes(floats);
  const std::uint16_t* ones = stack.values;
  const std::uint16_t* others = stack.values + stack.count;
  double totals[3][places] = {};
  std::size_t at = 0;
  while (at + run <= stack.count) {
    hn::Vec<decltype(floats)> sums[3][parts];
    for (auto& of_product : sums) {
      for (auto& sum : of_product) sum = hn::Zero(floats);
    }
    for (const std::size_t end = at + run; at < end; at += step) {
      for (std::size_t part = 0; part < parts; ++part) {
        const auto products = [&](const std::uint16_t* left, const std::uint16_t* right) HWY_ATTR {
          const auto of = [&](std::size_t vector) HWY_ATTR {
            return hn::Mul(EvenAndOdd::load(floats, left + at, vector), EvenAndOdd::load(floats, right + at, vector));
          };
          return hn::Add(of(2 * part), of(2 * part + 1));
        };
        sums[0][part] = hn::Add(sums[0][part], products(ones, ones));
        sums[1][part] = hn::Add(sums[1][part], products(ones, others));
        sums[2][part] = hn::Add(sums[2][part], products(others, others));
      }
    }
    for (std::size_t product = 0; product < 3; ++product) {
      float by_place[places];
      for (std::size_t part = 0; part < parts; ++part)
        hn::StoreU(sums[product][part], floats, by_place + part * hn::Lanes(floats));
      for (std::size_t place = 0; place < places; ++place) totals[product][place] += double(by_place[place]);
    }
  }
  const auto total_of = [&](std::size_t product, const std::uint16_t* left, const std::uint16_t* right) HWY_ATTR {
    const auto widened = [](std::uint32_t bits) { return double(__builtin_bit_cast(float, bits << 16U)); };
    double total = 0;
    for (std::size_t rest = at; rest < stack.count; ++rest) total += widened(left[rest]) * widened(right[rest]);
    for (const double sum : totals[product]) total += sum;
    return total;
  };
  return {total_of(0, ones, ones), total_of(1, ones, others), total_of(2, others, others)};
}

HWY_INLINE std::uint32_t key_of(float value) { return __builtin_bit_cast(std::uint32_t, value) << 1U; }

void magnitude_keys(const float* __restrict values, std::size_t count, std::uint32_t* __restrict keys) {
  for (std::size_t at = 0; at < count; ++at) keys[at] = key_of(values[at]);
}

std::size_t select_keys(const std::uint32_t* keys, std::size_t count, std::uint32_t upper, std::uint32_t* found) {
  const hn::CappedTag<std::uint32_t, 16> tag;
  std::size_t size = 0;
  std::size_t at = 0;
  for (; at + hn::Lanes(tag) <= count; at += hn::Lanes(tag)) {
    const auto loaded = hn::LoadU(tag, keys + at);
    const auto matches = hn::Eq(hn::ShiftRight<16>(loaded), hn::Set(tag, upper));
    hn::StoreU(hn::Compress(loaded, matches), tag, found + size);
    size += hn::CountTrue(tag, matches);
  }
  for (; at < count; ++at) {
    if (keys[at] >> 16U == upper) found[size++] = keys[at];
  }
  return size;
}

void keep_between(float* values, std::size_t count, std::uint32_t least, std::uint32_t most) {
  for (std::size_t at = 0; at < count; ++at) {
    const std::uint32_t key = key_of(values[at]);
    values[at] = (((key >= least) & (key <= most)) | (key > infinity_key)) ? values[at] : 0;
  }
}

/// The finaliser of MurmurHash3, in which each bit changes about half of the others.
HWY_INLINE std::uint32_t mixed(std::uint32_t bits) {
  bits = (bits ^ bits >> 16U) * 0x85EBCA6BU;
  bits = (bits ^ bits >> 13U) * 0xC2B2AE35U;
  return bits ^ bits >> 16U;
}

void draw(std::uint64_t seed, std::uint64_t first, std::size_t count, std::uint32_t* numbers) {
  const auto low = std::uint32_t(first);
  const std::uint32_t outer = std::uint32_t(seed >> 32U) + std::uint32_t(first >> 32U);
  for (std::size_t at = 0; at < count; ++at) {
    const std::uint32_t index = low + std::uint32_t(at);
    const std::uint32_t carry = index < low ? 1 : 0;
    numbers[at] = mixed(mixed(index ^ std::uint32_t(seed)) + outer + carry);
  }
}

void keep_drawn(float* __restrict values, const std::uint32_t* __restrict numbers, std::size_t count,
                std::uint32_t limit) {
  for (std::size_t at = 0; at < count; ++at) values[at] = numbers[at] < limit ? values[at] : 0;
}

template <class Tag>
HWY_INLINE void elect_at(Tag tag, std::size_t at, float* sums, const Stack& stack, const Election& election) {
  const auto zero = hn::Zero(tag);
  const auto vote_of = [&](std::size_t model) HWY_ATTR {
    const auto value = hn::LoadU(tag, stack.values + model * stack.stride + at);
    return election.weighs_votes ? hn::Mul(value, hn::Set(tag, election.weights[model])) : value;
  };
  auto total = zero;
  for (std::size_t model = 0; model < stack.models; ++model) total = hn::Add(total, vote_of(model));
  const auto sign = hn::IfThenElse(hn::Ge(total, zero), hn::Set(tag, 1), hn::Set(tag, -1));
  // It is zero unless a model has a NaN or an infinity here, which must not vanish.
  auto sum = hn::Mul(total, zero);
  auto divisor = zero;
  for (std::size_t model = 0; model < stack.models; ++model) {
    const auto weight = hn::Set(tag, election.weights[model]);
    const auto vote = vote_of(model);
    const auto agrees = hn::Gt(hn::Mul(vote, sign), zero);
    sum = hn::Add(sum, hn::IfThenElseZero(agrees, election.weighs_votes ? vote : hn::Mul(vote, weight)));
    divisor = hn::Add(divisor, hn::IfThenElseZero(agrees, weight));
  }
  if (election.normalises) {
    sum = hn::Div(sum, election.least_divisor > 0 ? hn::Max(divisor, hn::Set(tag, election.least_divisor))
                                                  : hn::IfThenElse(hn::Eq(divisor, zero), hn::Set(tag, 1), divisor));
  }
  hn::StoreU(hn::Add(hn::LoadU(tag, sums + at), hn::Mul(sum, hn::Set(tag, election.factor))), tag, sums + at);
}

void add_elected(float* sums, const Stack& given_stack, const Election& given_election) {
  // Copies, which the stores cannot alias.
  const Stack stack = given_stack;
  const Election election = given_election;
  const hn::ScalableTag<float> tag;
  std::size_t at = 0;
  for (; at + hn::Lanes(tag) <= stack.count; at += hn::Lanes(tag)) elect_at(tag, at, sums, stack, election);
  for (; at < stack.count; ++at) elect_at(hn::CappedTag<float, 1>{}, at, sums, stack, election);
}

}  // namespace ferry::merge::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace ferry::merge::HWY_NAMESPACE {

constexpr Kernels table(const char* instruction_set) {
  return {instruction_set,      scale,      add_scaled,     add_difference, subtract,    dot,          weigh_bf16,
          weigh_and_round_bf16, dot_bf16,   sum_magnitudes, magnitude_keys, select_keys, keep_between, draw,
          keep_drawn,           add_elected};
}

}  // namespace ferry::merge::HWY_NAMESPACE

#if HWY_ONCE
namespace ferry::merge {

Kernels best_kernels() { return FERRY_SUPPORTED_KERNELS(table).front(); }

}  // namespace ferry::merge
#endif
