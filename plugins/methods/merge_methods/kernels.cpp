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
namespace ferry::methods::HWY_NAMESPACE {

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

constexpr hn::CappedTag<float, 16> floats;
constexpr hn::RebindToUnsigned<decltype(floats)> words;
using FloatVector = hn::Vec<decltype(floats)>;
constexpr std::size_t lanes = hn::MaxLanes(floats);
// The even values and the odd ones of one load.
constexpr std::size_t vectors_per_step = 2;
constexpr std::size_t values_per_step = vectors_per_step * lanes;

/// Vectors of neighbouring BF16 values.
struct InOrder {
  static HWY_INLINE FloatVector load(const std::uint16_t* values, std::size_t part) {
    const auto narrow = hn::LoadU(hn::Rebind<std::uint16_t, decltype(floats)>{}, values + part * lanes);
    return hn::BitCast(floats, hn::ShiftLeft<16>(hn::PromoteTo(words, narrow)));
  }
};

/// One vector of the even values and one of the odd ones. Two values share a 32-bit lane, so neither widening them nor
/// rounding them back to BF16 moves anything between lanes.
struct EvenAndOdd {
  static HWY_INLINE FloatVector load(const std::uint16_t* values, std::size_t part) {
    const auto pairs = hn::LoadU(words, reinterpret_cast<const std::uint32_t*>(values) + part / 2 * lanes);
    return hn::BitCast(floats, part % 2 == 0 ? hn::ShiftLeft<16>(pairs) : hn::And(pairs, hn::Set(words, 0xFFFF0000)));
  }
};

/// Rounds whole steps of floats, in the order of EvenAndOdd, to BF16. Returns whether all results are finite.
/// A NaN that came of BF16 values has no lower bits, and so stays one.
bool round_pairs(const float* sums, std::size_t count, std::uint16_t* rounded) {
  constexpr std::uint16_t magnitude_bits = 0x7FFF;
  constexpr std::uint16_t infinity = 0x7F80;
#if HWY_TARGET == HWY_SCALAR
  bool are_finite = true;
  for (std::size_t at = 0; at < count; ++at) {
    const auto bits = __builtin_bit_cast(std::uint32_t, sums[at]);
    rounded[at] = std::uint16_t((bits + 0x7FFF + (bits >> 16U & 1U)) >> 16U);
    are_finite &= (rounded[at] & magnitude_bits) < infinity;
  }
  return are_finite;
#else
  const hn::Repartition<std::uint16_t, decltype(words)> halves;
  const auto one = hn::Set(halves, 1);
  auto largest = hn::Zero(halves);
#pragma GCC unroll 4
  for (std::size_t at = 0; at < count; at += values_per_step) {
    const auto evens = hn::BitCast(words, hn::LoadU(floats, sums + at));
    const auto odds = hn::BitCast(words, hn::LoadU(floats, sums + at + lanes));
    const auto kept = hn::OddEven(hn::BitCast(halves, odds), hn::BitCast(halves, hn::ShiftRight<16>(evens)));
    const auto cut = hn::OddEven(hn::BitCast(halves, hn::ShiftLeft<16>(odds)), hn::BitCast(halves, evens));
    // A value goes up if what is cut off is at least 0x8000, or above that if its last bit is even.
    const auto result = hn::Add(kept, hn::ShiftRight<15>(hn::SaturatedSub(cut, hn::AndNot(kept, one))));
    largest = hn::Max(largest, hn::And(result, hn::Set(halves, magnitude_bits)));
    hn::StoreU(result, halves, rounded + at);
  }
  return hn::AllTrue(halves, hn::Lt(largest, hn::Set(halves, infinity)));
#endif
}

void widen_bf16(float* values, const float* base, std::size_t count) {
  // A store ends before the narrow values that are still to be read.
  const auto* narrow = reinterpret_cast<const std::byte*>(values) + count * sizeof(std::uint16_t);
  const auto widen = [&](std::size_t at, auto tag) HWY_ATTR {
    std::uint16_t copy[hn::MaxLanes(tag)];
    std::memcpy(copy, narrow + at * sizeof copy[0], sizeof copy);
    const auto halves = hn::LoadU(hn::Rebind<std::uint16_t, decltype(tag)>{}, copy);
    const auto wide = hn::BitCast(tag, hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToUnsigned<decltype(tag)>{}, halves)));
    hn::StoreU(base == nullptr ? wide : hn::Sub(wide, hn::LoadU(tag, base + at)), tag, values + at);
  };
  std::size_t at = 0;
  for (; at + lanes <= count; at += lanes) widen(at, floats);
  for (; at < count; ++at) widen(at, hn::CappedTag<float, 1>{});
}

/// Weighs the `count` values from `from` on, which are whole steps. The arguments are single words because this is
/// called for every few hundred values, where copying a struct to the stack would stall the loads from it.
/// With `known_inputs`, which may be 0, the loop over the inputs is unrolled and their weights stay in registers.
template <bool has_base, std::size_t known_inputs, class Order>
void weigh_steps(float* __restrict sums, const Bf16Stack& stack, std::size_t from, std::size_t count,
                 const float* __restrict weights) {
  const std::size_t inputs = known_inputs == 0 ? stack.inputs : known_inputs;
  const std::uint16_t* const leading = stack.leading + from;
  const std::uint16_t* const others = stack.others + from;
  const std::size_t stride = stack.count;
#pragma GCC unroll 2
  for (std::size_t at = 0; at < count; at += values_per_step) {
    FloatVector first[vectors_per_step];
    FloatVector sum[vectors_per_step];
    for (std::size_t part = 0; part < vectors_per_step; ++part) {
      first[part] = Order::load(leading + at, part);
      sum[part] = has_base ? first[part] : hn::Mul(first[part], hn::Set(floats, weights[0]));
    }
    for (std::size_t input = 1; input < inputs; ++input) {
      const auto weight = hn::Set(floats, weights[has_base ? input - 1 : input]);
      for (std::size_t part = 0; part < vectors_per_step; ++part) {
        const auto value = Order::load(others + (input - 1) * stride + at, part);
        sum[part] = hn::Add(sum[part], hn::Mul(weight, has_base ? hn::Sub(value, first[part]) : value));
      }
    }
    for (std::size_t part = 0; part < vectors_per_step; ++part) hn::StoreU(sum[part], floats, sums + at + part * lanes);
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

/// Calls `fill(sums, stack, count)` for the whole steps, and again for the values after them, padded to one more.
template <class Sum, class Fill>
HWY_INLINE void in_whole_steps(Sum* sums, const Bf16Stack& stack, const Fill& fill) {
  const std::size_t rest = stack.count % values_per_step;
  const std::size_t whole = stack.count - rest;
  fill(sums, stack, whole);
  if (rest == 0) return;
  std::vector<std::uint16_t> padded(stack.inputs * values_per_step);
  std::copy_n(stack.leading + whole, rest, padded.data());
  for (std::size_t input = 1; input < stack.inputs; ++input)
    std::copy_n(stack.others + (input - 1) * stack.count + whole, rest, &padded[input * values_per_step]);
  Sum last[values_per_step];
  fill(last, Bf16Stack{padded.data(), padded.data() + values_per_step, stack.inputs, values_per_step}, values_per_step);
  std::memcpy(sums + whole, last, rest * sizeof(Sum));
}

void weigh_bf16(float* sums, const Bf16Stack& stack, bool has_base, const float* weights) {
  const auto weigh = has_base ? steps_for<true, InOrder>(stack.inputs) : steps_for<false, InOrder>(stack.inputs);
  in_whole_steps(sums, stack, [&](float* out, const Bf16Stack& steps, std::size_t count) HWY_ATTR {
    weigh(out, steps, 0, count, weights);
  });
}

bool weigh_and_round_bf16(std::uint16_t* sums, const Bf16Stack& stack, bool has_base, const float* weights) {
  const auto weigh = has_base ? steps_for<true, EvenAndOdd>(stack.inputs) : steps_for<false, EvenAndOdd>(stack.inputs);
  bool are_finite = true;
  in_whole_steps(sums, stack, [&](std::uint16_t* out, const Bf16Stack& steps, std::size_t count) HWY_ATTR {
    // Two short loops are faster than one, whose chain of dependent instructions is too long for the processor to
    // overlap.
    constexpr std::size_t run = 1024;
    HWY_ALIGN float wide[run];
    for (std::size_t at = 0; at < count; at += run) {
      weigh(wide, steps, at, std::min(run, count - at), weights);
      are_finite &= round_pairs(wide, std::min(run, count - at), out + at);
    }
  });
  return are_finite;
}

PairProducts dot_bf16(const Bf16Stack& stack) {
  // Each place sums the products of one even and one odd value of a step. After a run its sum is added to one in F64.
  constexpr std::size_t places = 16;
  constexpr std::size_t step = 2 * places;
  constexpr std::size_t run = 32 * step;
  constexpr std::size_t parts = places / lanes;
  const std::uint16_t* ones = stack.leading;
  const std::uint16_t* others = stack.others;
  double totals[3][places] = {};
  std::size_t at = 0;
  while (at + run <= stack.count) {
    FloatVector sums[3][parts];
    for (auto& of_product : sums) {
      for (auto& sum : of_product) sum = hn::Zero(floats);
    }
    for (const std::size_t end = at + run; at < end; at += step) {
      for (std::size_t part = 0; part < parts; ++part) {
        const auto products = [&](const std::uint16_t* left, const std::uint16_t* right) HWY_ATTR {
          const auto of = [&](std::size_t vector) HWY_ATTR {
            return hn::Mul(EvenAndOdd::load(left + at, vector), EvenAndOdd::load(right + at, vector));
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
      for (std::size_t part = 0; part < parts; ++part) hn::StoreU(sums[product][part], floats, by_place + part * lanes);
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

/// Calls `take(at, number)` for each element.
template <class Take>
HWY_INLINE void for_each_draw(std::uint64_t seed, std::uint64_t first, std::size_t count, const Take& take) {
  // The upper half of an index is the same for a long run, so the inner loop has only words of 32 bits.
  for (std::size_t at = 0; at < count;) {
    auto low = std::uint32_t(first + at);
    const std::uint32_t outer = std::uint32_t(seed >> 32U) + std::uint32_t((first + at) >> 32U);
    const std::size_t end = at + std::min<std::uint64_t>(count - at, (std::uint64_t{1} << 32U) - low);
    for (; at < end; ++at, ++low) take(at, mixed(mixed(low ^ std::uint32_t(seed)) + outer));
  }
}

void draw(std::uint64_t seed, std::uint64_t first, std::size_t count, std::uint32_t* numbers) {
  for_each_draw(seed, first, count, [=](std::size_t at, std::uint32_t number) HWY_ATTR { numbers[at] = number; });
}

void keep_drawn(std::uint64_t seed, std::uint64_t first, std::size_t count, float* values, std::uint32_t limit) {
  for_each_draw(seed, first, count,
                [=](std::size_t at, std::uint32_t number) HWY_ATTR { values[at] = number < limit ? values[at] : 0; });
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

}  // namespace ferry::methods::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace ferry::methods::HWY_NAMESPACE {

constexpr Kernels table(const char* instruction_set) {
  return {instruction_set,      scale,    add_scaled,     add_difference, subtract,    widen_bf16,   dot,  weigh_bf16,
          weigh_and_round_bf16, dot_bf16, sum_magnitudes, magnitude_keys, select_keys, keep_between, draw, keep_drawn,
          add_elected};
}

}  // namespace ferry::methods::HWY_NAMESPACE

#if HWY_ONCE
namespace ferry::methods {

std::vector<Kernels> supported_kernels() { return FERRY_SUPPORTED_KERNELS(table); }

}  // namespace ferry::methods
#endif
