// Highway includes this file once for each instruction set.
#include "kernels.hpp"

#include "common/dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ferry::dequantise::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::CappedTag<float, 16> floats;
constexpr hn::RebindToSigned<decltype(floats)> integers;
constexpr std::size_t lanes = hn::MaxLanes(floats);
using FloatVector = hn::Vec<decltype(floats)>;
using IntegerVector = hn::Vec<decltype(integers)>;

/// The table fits in one register of AVX-512 and in two of AVX2.
HWY_INLINE FloatVector look_up(const NibbleTable& table, IntegerVector fields) {
  const auto index_of = [fields](int mask) HWY_ATTR { return hn::And(fields, hn::Set(integers, mask)); };
  if constexpr (lanes == 16) {
    return hn::TableLookupLanes(hn::LoadU(floats, table.data()), hn::IndicesFromVec(floats, index_of(15)));
  } else if constexpr (lanes == 8) {
    const auto indices = hn::IndicesFromVec(floats, index_of(7));
    return hn::IfThenElse(hn::RebindMask(floats, hn::Eq(index_of(8), hn::Zero(integers))),
                          hn::TableLookupLanes(hn::LoadU(floats, table.data()), indices),
                          hn::TableLookupLanes(hn::LoadU(floats, &table[8]), indices));
  } else {
    return hn::GatherIndex(floats, table.data(), index_of(15));
  }
}

void expand_nibbles(const std::uint8_t* words, std::size_t word_count, bool is_high_first, const NibbleTable& given,
                    float* out) {
  const NibbleTable table = given;  // A copy, which the stores cannot alias.
  const int swap = is_high_first ? 1 : 0;
  std::size_t word = 0;
  if constexpr (lanes >= 8) {
    // A vector of words makes eight vectors of values, each from one or two of its lanes.
    const IntegerVector lane = hn::Iota(integers, 0);
    const IntegerVector shifts =
        hn::ShiftLeft<2>(hn::Xor(hn::And(lane, hn::Set(integers, 7)), hn::Set(integers, swap)));
    for (; word + lanes <= word_count; word += lanes) {
      const IntegerVector loaded = hn::LoadU(integers, reinterpret_cast<const std::int32_t*>(words + 4 * word));
      for (std::size_t part = 0; part < 8; ++part) {
        const IntegerVector from = hn::Add(hn::ShiftRight<3>(lane), hn::Set(integers, int(part * lanes / 8)));
        const IntegerVector spread = hn::TableLookupLanes(loaded, hn::IndicesFromVec(integers, from));
        hn::StoreU(look_up(table, hn::Shr(spread, shifts)), floats, out + 8 * word + part * lanes);
      }
    }
  }
  for (std::size_t byte = 4 * word; byte < 4 * word_count; ++byte) {
    out[2 * byte + swap] = table[words[byte] & 15U];
    out[2 * byte + 1 - swap] = table[words[byte] >> 4U];
  }
}

void pick_nibbles(const std::uint32_t* words, std::size_t count, int shift, const NibbleTable& given, float* out) {
  const NibbleTable table = given;
  std::size_t at = 0;
  for (; at + lanes <= count; at += lanes) {
    const IntegerVector loaded = hn::LoadU(integers, reinterpret_cast<const std::int32_t*>(words + at));
    hn::StoreU(look_up(table, hn::ShiftRightSame(loaded, shift)), floats, out + at);
  }
  for (; at < count; ++at) out[at] = table[words[at] >> shift & 15U];
}

// From 1 on, the three bits of an E2M1 magnitude are the low bits of a BF16's exponent and the first of its fraction,
// so scaling is an addition. 0.5 is one step lower than that rule says.
void scale_e2m1(const std::uint16_t* __restrict words, const std::uint8_t* __restrict exponents, std::size_t count,
                int shift, std::uint16_t* __restrict out) {
  constexpr std::uint16_t step = 0x40;
  // A product moves the nibble to the top. The compiler would widen the words for a shift.
  const auto to_top = std::uint16_t(0x1000 >> shift);
  for (std::size_t at = 0; at < count; ++at) {
    const auto code = std::uint16_t(words[at] * to_top);
    const auto steps = std::uint16_t(code >> 6U & 7U * step);
    const auto half = std::uint16_t((exponents[at] - 1U) << 7U);
    const auto magnitude = std::uint16_t(half + (steps == step ? 0 : steps));
    out[at] = std::uint16_t((steps == 0 ? 0 : magnitude) | (code & 0x8000U));
  }
}

bool has_extreme_exponent(const std::uint8_t* exponents, std::size_t count) {
  std::uint8_t found = 0;
  for (std::size_t at = 0; at < count; ++at) found |= std::uint8_t(is_extreme_exponent(exponents[at]));
  return found != 0;
}

void widen_bytes(const std::uint8_t* __restrict bytes, std::size_t count, int flip, int offset, float* __restrict out) {
  for (std::size_t at = 0; at < count; ++at) out[at] = float((bytes[at] ^ flip) - offset);
}

/// `apply(value, scale, other)` takes floats or vectors of them.
template <class Apply>
HWY_INLINE void scale_with(const Groups& groups, const float* __restrict others, const Apply& apply) {
  float* __restrict values = groups.values;
  const float* __restrict scales = groups.scales;
  const std::size_t count = groups.count;
  const std::size_t length = groups.length;
  if (length == 1) {
    for (std::size_t at = 0; at < count; ++at) values[at] = apply(values[at], scales[at], others[at]);
    return;
  }
  for (std::size_t group = 0; group < count; ++group, values += length) {
    const float scale = scales[group];
    const float other = others[group];
    std::size_t at = 0;
    // Groups are short, so the loop over whole vectors must cost nothing to start.
    for (; at + lanes <= length; at += lanes) {
      hn::StoreU(apply(hn::LoadU(floats, values + at), hn::Set(floats, scale), hn::Set(floats, other)), floats,
                 values + at);
    }
#pragma GCC unroll 1
    for (; at < length; ++at) values[at] = apply(values[at], scale, other);
  }
}

void scale(const Groups& groups) {
  if (groups.zeros != nullptr) {
    scale_with(groups, groups.zeros, [](auto value, auto by, auto zero) HWY_ATTR { return (value - zero) * by; });
  } else if (groups.biases != nullptr) {
    scale_with(groups, groups.biases, [](auto value, auto by, auto bias) HWY_ATTR { return value * by + bias; });
  } else if (groups.divides) {
    scale_with(groups, groups.scales, [](auto value, auto by, auto /*unused*/) HWY_ATTR { return value / by; });
  } else {
    scale_with(groups, groups.scales, [](auto value, auto by, auto /*unused*/) HWY_ATTR { return value * by; });
  }
}

}  // namespace ferry::dequantise::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace ferry::dequantise::HWY_NAMESPACE {

constexpr Kernels table(const char* instruction_set) {
  return {instruction_set, expand_nibbles, pick_nibbles, scale_e2m1, has_extreme_exponent, widen_bytes, scale};
}

}  // namespace ferry::dequantise::HWY_NAMESPACE

#if HWY_ONCE
namespace ferry::dequantise {

Kernels best_kernels() { return FERRY_SUPPORTED_KERNELS(table).front(); }

}  // namespace ferry::dequantise
#endif
