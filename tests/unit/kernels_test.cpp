// Every instruction set that this processor has, against arithmetic that shares nothing with the kernels.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <random>

#include "kernels/vector.hpp"
#include "support/files.hpp"

namespace ferry::test {
namespace {

using core::Float;
using core::VectorKernels;

struct Half {
  Float type;
  int fraction_bits;
  int bias;

  std::uint16_t infinity() const { return std::uint16_t((2 * bias + 1) << fraction_bits); }

  /// Of a positive number. Infinity counts as the next power of two, which is where rounding puts it.
  double value(unsigned bits) const {
    const auto exponent = int(bits >> unsigned(fraction_bits));
    const unsigned fraction = bits % (1U << unsigned(fraction_bits));
    const unsigned leading = exponent == 0 ? 0 : 1U << unsigned(fraction_bits);
    return std::ldexp(fraction + leading, std::max(exponent, 1) - bias - fraction_bits);
  }
};

constexpr std::array halves{Half{Float::f16, 10, 15}, Half{Float::bf16, 7, 127}};

template <class To, class From>
std::vector<To> cast(const VectorKernels& kernels, Float from, Float to, const std::vector<From>& in,
                     bool in_range = true) {
  std::vector<To> out(in.size());
  CHECK(kernels.cast(from, to, reinterpret_cast<const std::byte*>(in.data()), reinterpret_cast<std::byte*>(out.data()),
                     in.size()) == in_range);
  return out;
}

/// Each representable value, each midpoint, and the neighbours of each midpoint.
template <class Wide>
void check_rounding(const VectorKernels& kernels, Float from, const Half& half) {
  std::vector<Wide> in;
  std::vector<std::uint16_t> expected;
  const auto add = [&](Wide value, unsigned bits) {
    if (bits == half.infinity()) return;
    in.insert(in.end(), {value, -value});
    expected.insert(expected.end(), {std::uint16_t(bits), std::uint16_t(bits | 0x8000U)});
  };
  for (unsigned bits = 0; bits < half.infinity(); ++bits) {
    const auto middle = Wide((half.value(bits) + half.value(bits + 1)) / 2);
    add(Wide(half.value(bits)), bits);
    add(std::nextafter(middle, Wide(0)), bits);
    add(middle, bits + bits % 2);
    add(std::nextafter(middle, Wide(INFINITY)), bits + 1);
  }
  CHECK((cast<std::uint16_t>(kernels, from, half.type, in) == expected));

  const auto first_overflow = Wide((half.value(half.infinity() - 1U) + half.value(half.infinity())) / 2);
  cast<std::uint16_t>(kernels, from, half.type, std::vector<Wide>{1, -first_overflow}, false);
  const auto special = cast<std::uint16_t>(kernels, from, half.type, std::vector<Wide>{INFINITY, -INFINITY, NAN});
  CHECK(special[0] == half.infinity());
  CHECK(special[1] == (half.infinity() | 0x8000U));
  CHECK((special[2] & 0x7FFFU) > half.infinity());
}

TEST_CASE("narrowing rounds to nearest even and only once") {
  for (const VectorKernels& kernels : core::supported_kernels()) {
    const std::string name = kernels.instruction_set;
    CAPTURE(name);
    for (const Half& half : halves) {
      check_rounding<float>(kernels, Float::f32, half);
      check_rounding<double>(kernels, Float::f64, half);
    }
    const std::vector<double> doubles{1 + 0x1p-24, 1 + 0x3p-24, 1 + 0x1p-24 + 0x1p-50, 0x1p-150, -HUGE_VAL};
    CHECK((cast<float>(kernels, Float::f64, Float::f32, doubles) ==
           std::vector<float>{1, 1 + 0x1p-22F, 1 + 0x1p-23F, 0, -INFINITY}));
    cast<float>(kernels, Float::f64, Float::f32, std::vector<double>{1e39}, false);
  }
}

TEST_CASE("widening is exact for every 16-bit value") {
  for (const VectorKernels& kernels : core::supported_kernels()) {
    for (const Half& half : halves) {
      std::vector<std::uint16_t> in(1 << 16);
      std::iota(in.begin(), in.end(), 0);
      const auto floats = cast<float>(kernels, half.type, Float::f32, in);
      const auto doubles = cast<double>(kernels, half.type, Float::f64, in);
      const auto is_right = [&](std::uint16_t bits) {
        const unsigned size = bits & 0x7FFFU;
        if (size > half.infinity()) return std::isnan(floats[bits]) && std::isnan(doubles[bits]);
        const double expected = size == half.infinity() ? HUGE_VAL : half.value(size);
        return std::fabs(doubles[bits]) == expected && floats[bits] == doubles[bits] &&
               std::signbit(floats[bits]) == (bits != size);
      };
      CHECK(std::all_of(in.begin(), in.end(), is_right));
    }
  }
}

TEST_CASE("a NaN with only low payload bits stays a NaN") {
  for (const VectorKernels& kernels : core::supported_kernels()) {
    for (const Half& half : halves) {
      const std::vector<std::uint32_t> nans{0x7F800001, 0xFFFFFFFF};
      for (const std::uint16_t bits : cast<std::uint16_t>(kernels, Float::f32, half.type, nans))
        CHECK((bits & 0x7FFFU) > half.infinity());
    }
  }
}

TEST_CASE("transposing matches the definition at every size and alignment") {
  std::mt19937 random{1};
  for (const VectorKernels& kernels : core::supported_kernels()) {
    for (int round = 0; round < 200; ++round) {
      const std::size_t size = 1U << (random() % 4);
      const std::size_t rows = 1 + random() % 70;
      const std::size_t columns = 1 + random() % 70;
      const std::size_t in_pitch = (columns + random() % 3) * size;
      const std::size_t out_pitch = (rows + random() % 3) * size;
      const std::string in = random_bytes(rows * in_pitch, unsigned(round));
      std::string expected(columns * out_pitch, '.');
      std::string out = expected;
      for (std::size_t row = 0; row < rows; ++row) {
        for (std::size_t column = 0; column < columns; ++column)
          in.copy(&expected[column * out_pitch + row * size], size, row * in_pitch + column * size);
      }
      kernels.transpose(size, as_span(in).data(), in_pitch, reinterpret_cast<std::byte*>(out.data()), out_pitch, rows,
                        columns);
      CHECK((out == expected));
    }
  }
}

TEST_CASE("transposing into aligned rows that span more than a cache gives the same") {
  constexpr std::size_t side = 131;
  constexpr std::size_t out_pitch = 40 << 10;
  for (const VectorKernels& kernels : core::supported_kernels()) {
    for (const std::size_t size : {1, 2, 4, 8}) {
      const std::string in = random_bytes(side * side * size, 1);
      std::string memory(side * out_pitch + 64, '.');
      char* out = memory.data() + -reinterpret_cast<std::uintptr_t>(memory.data()) % 64;
      kernels.transpose(size, as_span(in).data(), side * size, reinterpret_cast<std::byte*>(out), out_pitch, side,
                        side);
      std::string back;
      for (std::size_t at = 0; at < side * side; ++at)
        back.append(out + at % side * out_pitch + at / side * size, size);
      CHECK((back == in));
    }
  }
}

}  // namespace
}  // namespace ferry::test
