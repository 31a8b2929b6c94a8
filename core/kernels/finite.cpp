#include "kernels/finite.hpp"

namespace ferry::core {
namespace {

template <class Word>
std::uint64_t count_matching(std::span<const std::byte> bytes, Word mask, Word pattern) {
  std::uint64_t count = 0;
  for (std::size_t at = 0; at + sizeof(Word) <= bytes.size(); at += sizeof(Word)) {
    Word word;
    std::memcpy(&word, &bytes[at], sizeof word);
    count += (word & mask) == pattern ? 1 : 0;
  }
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

}  // namespace ferry::core
