#include "fp8_codes.hpp"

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
      std::int32_t bits = magnitude < 1 << mantissa_bits ? std::bit_cast<std::int32_t>(float(magnitude) * least) : normal;
      if constexpr (specials == Specials::nan_last) bits = magnitude == 0x7F ? f32_nan : bits;
      if constexpr (specials == Specials::as_ieee) bits |= magnitude >= 0x7C ? f32_infinity : 0;
      if constexpr (specials == Specials::nan_for_minus_zero) bits = code == 0x80 ? f32_nan : bits;
      const float value = std::bit_cast<float>(bits | (code & 0x80) << 24) * scale;
      std::memcpy(floats + at * sizeof value, &value, sizeof value);
    }
  }

#ifdef __x86_64__
  [[gnu::target("avx2")]] static void expand_avx2(const std::uint8_t* codes, std::size_t count, float scale,
                                                  std::byte* floats) {
    expand(codes, count, scale, floats);
  }
  [[gnu::target("avx512bw,avx512vl")]] static void expand_avx512(const std::uint8_t* codes, std::size_t count,
                                                                 float scale, std::byte* floats) {
    expand(codes, count, scale, floats);
  }
#endif

  static ExpandCodes fastest() {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")) return expand_avx512;
    if (__builtin_cpu_supports("avx2")) return expand_avx2;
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
