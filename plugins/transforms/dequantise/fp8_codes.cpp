#include "fp8_codes.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "half.hpp"

namespace ferry::dequantise {
namespace {

constexpr std::int32_t f32_infinity = 0x7F800000;
constexpr std::int32_t f32_nan = 0x7FC00000;

/// Where a type keeps what is no finite number.
enum class Specials { nan_last, as_ieee, nan_for_minus_zero };

template <int mantissa_bits, int bias, Specials specials>
struct Codes {
  /// It has no branches and meets no subnormal float, so it is vectorised and runs at one speed.
  [[gnu::always_inline]] static void expand(const std::uint8_t* __restrict codes, std::size_t count, float scale,
                                            std::byte* __restrict floats) {
    constexpr float least = 1.0F / float(1 << (bias + mantissa_bits - 1));
    for (std::size_t at = 0; at < count; ++at) {
      const std::int32_t code = codes[at];
      const std::int32_t magnitude = code & 0x7F;
      const std::int32_t normal = (magnitude << (23 - mantissa_bits)) + ((127 - bias) << 23);
      std::int32_t bits =
          magnitude < 1 << mantissa_bits ? std::bit_cast<std::int32_t>(float(magnitude) * least) : normal;
      if constexpr (specials == Specials::nan_last) bits |= magnitude == 0x7F ? f32_nan : 0;
      if constexpr (specials == Specials::as_ieee) bits |= magnitude >= 0x7C ? f32_infinity : 0;
      if constexpr (specials == Specials::nan_for_minus_zero) bits |= code == 0x80 ? f32_nan : 0;
      const float value = std::bit_cast<float>(bits | (code & 0x80) << 24) * scale;
      std::memcpy(floats + at * sizeof value, &value, sizeof value);
    }
  }

#ifdef __x86_64__
  /// The processor widens F16s, and a code is the top of one, but for its bias. It gives the bits of `expand`, NaNs
  /// included.
  [[gnu::target("avx2,f16c")]] static void expand_as_halves(const std::uint8_t* codes, std::size_t count, float scale,
                                                            std::byte* floats) {
    constexpr std::size_t lanes = 16;
    [[maybe_unused]] constexpr std::int16_t f16_nan = 0x7E00;
    constexpr int shift = 10 - mantissa_bits;
    constexpr auto rebias = float(1 << (15 - bias));
    using Halves [[gnu::vector_size(2 * lanes)]] = std::int16_t;
    for (; count >= lanes; count -= lanes, codes += lanes, floats += lanes * sizeof(float)) {
      const auto wide = Halves(_mm256_cvtepi8_epi16(_mm_loadu_si128(reinterpret_cast<const __m128i*>(codes))));
      Halves halves = wide << shift & std::int16_t(0x8000 | 0x7F << shift);
      if constexpr (specials == Specials::nan_last) halves |= ((wide & 0x7F) == 0x7F) & f16_nan;
      if constexpr (specials == Specials::nan_for_minus_zero) halves |= (wide == -0x80) & f16_nan;
      const __m256 low = _mm256_cvtph_ps(_mm256_castsi256_si128(__m256i(halves))) * rebias * scale;
      const __m256 high = _mm256_cvtph_ps(_mm256_extracti128_si256(__m256i(halves), 1)) * rebias * scale;
      _mm256_storeu_ps(reinterpret_cast<float*>(floats), low);
      _mm256_storeu_ps(reinterpret_cast<float*>(floats + sizeof low), high);
    }
    expand(codes, count, scale, floats);
  }
#endif

  static ExpandCodes fastest() {
#ifdef __x86_64__
    // Every processor with AVX2 has F16C. With a bias above F16's, the largest codes would read as infinite.
    if constexpr (bias <= 15) {
      if (__builtin_cpu_supports("avx2")) return expand_as_halves;
    }
#endif
    return expand;
  }
};

float brain_float_at(const std::uint8_t* stored) {
  return std::bit_cast<float>(std::uint32_t{load_le<std::uint16_t>(stored)} << 16U);
}

float power_of_two_at(const std::uint8_t* stored) {
  if (*stored == 0) return 0x1p-127F;
  return std::bit_cast<float>(*stored == 0xFF ? f32_nan : std::int32_t{*stored} << 23);
}

}  // namespace

ExpandCodes expander_for(const Dtype& type) {
  if (type == dtype::f8_e4m3) return Codes<3, 7, Specials::nan_last>::fastest();
  if (type == dtype::f8_e5m2) return Codes<2, 15, Specials::as_ieee>::fastest();
  if (type == dtype::f8_e4m3fnuz) return Codes<3, 8, Specials::nan_for_minus_zero>::fastest();
  if (type == dtype::f8_e5m2fnuz) return Codes<2, 16, Specials::nan_for_minus_zero>::fastest();
  return nullptr;
}

ReadScale scale_reader_for(const Dtype& type) {
  if (type == dtype::f32) return [](const std::uint8_t* stored) { return load_le<float>(stored); };
  if (type == dtype::f64) return [](const std::uint8_t* stored) { return float(load_le<double>(stored)); };
  if (type == dtype::bf16) return brain_float_at;
  if (type == dtype::f16) return half_at;
  return type == dtype::f8_e8m0 || type == dtype::u8 ? power_of_two_at : nullptr;
}

}  // namespace ferry::dequantise
