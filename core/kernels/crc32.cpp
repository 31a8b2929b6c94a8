#include "kernels/crc32.hpp"

#include <libdeflate.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace ferry::core {
namespace {

#ifdef __x86_64__
constexpr std::size_t stride = 4 * sizeof(__m256i);

/// x^exponent modulo the CRC's polynomial, with its bits reflected.
constexpr std::int64_t power_of_x(std::size_t exponent) {
  std::uint32_t power = 0x80000000;
  while (exponent-- > 0) power = (power >> 1U) ^ (power % 2 == 0 ? 0 : 0xEDB88320);
  return power;
}

/// Shortens the message to `stride` bytes with the same CRC, by carry-less multiplication, and leaves the rest to
/// libdeflate. Its own loop, in the versions that distributions ship, multiplies only half as many bytes at once.
__attribute__((target("avx2,vpclmulqdq"))) std::uint32_t crc32_by_folding(std::span<const std::byte> bytes) {
  constexpr std::int64_t for_low_half = power_of_x(8 * stride + 31);
  constexpr std::int64_t for_high_half = power_of_x(8 * stride - 33);
  const __m256i factors = _mm256_set_epi64x(for_high_half, for_low_half, for_high_half, for_low_half);
  const auto* next = reinterpret_cast<const __m256i_u*>(bytes.data());
  __m256i sums[4];
  for (__m256i& sum : sums) sum = _mm256_loadu_si256(next++);
  // The CRC's initial value of all ones goes into the message, so the finishing call starts from zero.
  sums[0] ^= _mm256_set_epi64x(0, 0, 0, UINT32_MAX);
  for (bytes = bytes.subspan(stride); bytes.size() >= stride; bytes = bytes.subspan(stride)) {
#pragma GCC unroll 4
    for (__m256i& sum : sums) {
      sum = _mm256_clmulepi64_epi128(sum, factors, 0x00) ^ _mm256_clmulepi64_epi128(sum, factors, 0x11) ^
            _mm256_loadu_si256(next++);
    }
  }
  const __m256i folded[4]{sums[0], sums[1], sums[2], sums[3]};
  return libdeflate_crc32(libdeflate_crc32(UINT32_MAX, folded, stride), bytes.data(), bytes.size());
}

/// The same with vectors twice as wide.
__attribute__((target("avx512f,vpclmulqdq"))) std::uint32_t crc32_by_wide_folding(std::span<const std::byte> bytes) {
  constexpr std::size_t wide_stride = 2 * stride;
  constexpr std::int64_t for_low_half = power_of_x(8 * wide_stride + 31);
  constexpr std::int64_t for_high_half = power_of_x(8 * wide_stride - 33);
  const __m512i factors = _mm512_set4_epi64(for_high_half, for_low_half, for_high_half, for_low_half);
  const auto* next = reinterpret_cast<const __m512i_u*>(bytes.data());
  __m512i sums[4];
  for (__m512i& sum : sums) sum = _mm512_loadu_si512(next++);
  sums[0] ^= _mm512_set_epi64(0, 0, 0, 0, 0, 0, 0, UINT32_MAX);
  for (bytes = bytes.subspan(wide_stride); bytes.size() >= wide_stride; bytes = bytes.subspan(wide_stride)) {
#pragma GCC unroll 4
    for (__m512i& sum : sums) {
      sum = _mm512_clmulepi64_epi128(sum, factors, 0x00) ^ _mm512_clmulepi64_epi128(sum, factors, 0x11) ^
            _mm512_loadu_si512(next++);
    }
  }
  const __m512i folded[4]{sums[0], sums[1], sums[2], sums[3]};
  return libdeflate_crc32(libdeflate_crc32(UINT32_MAX, folded, wide_stride), bytes.data(), bytes.size());
}
#endif

}  // namespace

std::uint32_t crc32_of(std::span<const std::byte> bytes) {
#ifdef __x86_64__
  if (bytes.size() >= 32 * stride && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("vpclmulqdq"))
    return crc32_by_wide_folding(bytes);
  if (bytes.size() >= 8 * stride && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("vpclmulqdq"))
    return crc32_by_folding(bytes);
#endif
  return libdeflate_crc32(0, bytes.data(), bytes.size());
}

}  // namespace ferry::core
