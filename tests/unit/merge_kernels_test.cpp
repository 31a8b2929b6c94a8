// The merge methods' loops, for every instruction set that this processor has.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <random>

#include "../../plugins/methods/merge_methods/kernels.hpp"
#include "support/files.hpp"

namespace ferry::test {
namespace {

using Bf16Values = std::vector<std::uint16_t>;

float widened_bf16(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16U); }

/// By comparing the distances to both neighbours, which shares nothing with the kernels.
std::uint16_t nearest_bf16(float value) {
  const auto nearer_zero = std::uint16_t(std::bit_cast<std::uint32_t>(value) >> 16U);
  const auto further = std::uint16_t(nearer_zero + 1);
  const double below = std::abs(double(value) - widened_bf16(nearer_zero));
  const double above = std::abs(double(value) - widened_bf16(further));
  return below < above || (below == above && nearer_zero % 2 == 0) ? nearer_zero : further;
}

/// Of both signs, and so near in size that their sums often lie half-way between two BF16 values.
Bf16Values random_bf16(std::size_t count) {
  std::mt19937 random{unsigned(count)};
  Bf16Values values(count);
  for (std::uint16_t& value : values) value = std::uint16_t(0x3E00 + random() % 0x200 + random() % 2 * 0x8000);
  return values;
}

/// The weights are powers of two and the values are near in size, so these sums are exact.
std::vector<float> weighted_sums(const methods::Bf16Stack& stack, bool has_base, const std::vector<float>& weights) {
  std::vector<float> sums(stack.count);
  for (std::size_t at = 0; at < stack.count; ++at) {
    const float first = widened_bf16(stack.leading[at]);
    sums[at] = has_base ? first : first * weights[0];
    for (std::size_t other = 0; other + 1 < stack.inputs; ++other) {
      const float value = widened_bf16(stack.others[other * stack.count + at]);
      sums[at] += has_base ? weights[other] * (value - first) : weights[other + 1] * value;
    }
  }
  return sums;
}

TEST_CASE("merge kernels: BF16 inputs are weighed, and rounded with ties to even") {
  const std::vector<float> weights{0.5, 0.5, -0.25, 1, 2};
  for (const methods::Kernels& kernels : methods::supported_kernels()) {
    for (const std::size_t inputs : {1, 2, 3, 4, 5}) {
      for (const std::size_t count : {1, 63, 64, 1001}) {
        for (const bool has_base : {false, true}) {
          INFO(std::string{kernels.instruction_set}, ' ', inputs, " inputs of ", count, ", base ", has_base);
          Bf16Values values = random_bf16(inputs * count);
          const methods::Bf16Stack stack{values.data(), values.data() + count, inputs, count};
          const std::vector<float> expected = weighted_sums(stack, has_base, weights);
          std::vector<float> sums(count);
          kernels.weigh_bf16(sums.data(), stack, has_base, weights.data());
          CHECK(sums == expected);
          CHECK(kernels.weigh_and_round_bf16(values.data(), stack, has_base, weights.data()));
          CHECK(std::ranges::equal(expected, std::span{values}.first(count), {}, nearest_bf16));
        }
      }
    }
  }
}

TEST_CASE("merge kernels: a sum that is not finite is seen wherever it lies") {
  constexpr std::size_t count = 131;
  // The last of these is finite, and so is its product in F32, which only the rounding makes infinite.
  const std::vector<std::pair<std::uint16_t, float>> cases{{0x7FC0, 1}, {0xFFFF, 1}, {0xFF80, 1}, {0x7F7F, 1.003F}};
  for (const methods::Kernels& kernels : methods::supported_kernels()) {
    for (const auto& [bits, weight] : cases) {
      for (std::size_t at = 0; at < count; ++at) {
        Bf16Values values = random_bf16(count);
        values[at] = bits;
        CHECK_FALSE(kernels.weigh_and_round_bf16(values.data(), {values.data(), nullptr, 1, count}, false, &weight));
      }
    }
  }
}

TEST_CASE("merge kernels: BF16 values are widened in the memory that they fill half of") {
  for (const methods::Kernels& kernels : methods::supported_kernels()) {
    for (const std::size_t count : {1, 7, 16, 17, 100}) {
      const Bf16Values narrow = random_bf16(count);
      const std::vector<float> base(count, 1);
      for (const float* subtracted : {base.data(), static_cast<const float*>(nullptr)}) {
        std::vector<float> values(count);
        std::memcpy(&std::as_writable_bytes(std::span{values})[2 * count], narrow.data(), 2 * count);
        kernels.widen_bf16(values.data(), subtracted, count);
        const auto expected = [=](std::uint16_t bits) {
          return widened_bf16(bits) - (subtracted != nullptr ? 1.0F : 0.0F);
        };
        CHECK(std::ranges::equal(narrow, values, {}, expected));
      }
    }
  }
}

TEST_CASE("merge kernels: an element's draw depends on its index alone, past 2^32 too") {
  constexpr std::uint64_t seed = 0x123456789ABCDEF;
  constexpr std::uint64_t first = (std::uint64_t{1} << 32U) - 50;
  constexpr std::size_t count = 101;
  constexpr std::uint32_t limit = 1U << 31U;
  std::vector<std::uint32_t> expected(count);
  const methods::Kernels baseline = methods::supported_kernels().back();
  for (std::size_t at = 0; at < count; ++at) baseline.draw(seed, first + at, 1, &expected[at]);
  for (const methods::Kernels& kernels : methods::supported_kernels()) {
    std::vector<std::uint32_t> numbers(count);
    kernels.draw(seed, first, count, numbers.data());
    CHECK(numbers == expected);
    std::vector<float> values(count, 1);
    kernels.keep_drawn(seed, first, count, values.data(), limit);
    CHECK(std::ranges::equal(expected, values, {}, [](std::uint32_t number) { return number < limit ? 1.0F : 0.0F; }));
  }
}

}  // namespace
}  // namespace ferry::test
