#include "common/finite.hpp"

namespace ferry {
namespace {

template <class Word>
[[gnu::always_inline]] inline bool is_match(const std::byte* bytes, Word mask, Word pattern) {
  Word word;
  std::memcpy(&word, bytes, sizeof word);
  return (word & mask) == pattern;
}

/// A loop that only looks for a match keeps its vectors as narrow as the words.
template <class Word>
[[gnu::always_inline]] inline bool has_match(const std::byte* bytes, std::size_t size, Word mask, Word pattern) {
  Word any = 0;
#pragma GCC unroll 4
  for (std::size_t index = 0; index < size; ++index)
    any |= Word(-Word(is_match(bytes + index * sizeof(Word), mask, pattern)));
  return any != 0;
}

#ifdef __x86_64__
template <class Word>
[[gnu::target("avx2")]] bool has_match_by_avx2(const std::byte* bytes, std::size_t size, Word mask, Word pattern) {
  return has_match(bytes, size, mask, pattern);
}
#endif

template <class Word>
bool has_match_by_widest_vectors(const std::byte* bytes, std::size_t size, Word mask, Word pattern) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return has_match_by_avx2(bytes, size, mask, pattern);
#endif
  return has_match(bytes, size, mask, pattern);
}

template <class Word>
std::uint64_t count_matching(std::span<const std::byte> bytes, Word mask, Word pattern) {
  const std::size_t size = bytes.size() / sizeof(Word);
  // Nearly always there is none.
  if (!has_match_by_widest_vectors(bytes.data(), size, mask, pattern)) return 0;
  std::uint64_t count = 0;
  for (std::size_t index = 0; index < size; ++index) count += is_match(&bytes[index * sizeof(Word)], mask, pattern);
  return count;
}

template <class Word>
std::uint64_t count_with_all(std::span<const std::byte> bytes, Word mask) {
  return count_matching(bytes, mask, mask);
}

}  // namespace

std::uint64_t count_not_finite(const Dtype& type, std::span<const std::byte> elements) {
  if (type == dtype::f32 || type == dtype::c64) return count_with_all<std::uint32_t>(elements, 0x7F800000);
  if (type == dtype::f64 || type == dtype::c128) return count_with_all<std::uint64_t>(elements, 0x7FF0000000000000);
  if (type == dtype::f16 || type == dtype::c32) return count_with_all<std::uint16_t>(elements, 0x7C00);
  if (type == dtype::bf16) return count_with_all<std::uint16_t>(elements, 0x7F80);
  if (type == dtype::f8_e5m2) return count_with_all<std::uint8_t>(elements, 0x7C);
  if (type == dtype::f8_e4m3) return count_with_all<std::uint8_t>(elements, 0x7F);
  if (type == dtype::f8_e8m0) return count_with_all<std::uint8_t>(elements, 0xFF);
  // These two have no negative zero; its bits are their NaN.
  if (type == dtype::f8_e4m3fnuz || type == dtype::f8_e5m2fnuz)
    return count_matching<std::uint8_t>(elements, 0xFF, 0x80);
  return 0;
}

std::optional<std::size_t> find_not_finite(const Dtype& type, std::span<const std::byte> elements) {
  if (count_not_finite(type, elements) == 0) return std::nullopt;
  std::size_t index = 0;
  while (count_not_finite(type, elements.subspan(index * type.block_bytes, type.block_bytes)) == 0) ++index;
  return index;
}

}  // namespace ferry
