#include "common/finite.hpp"

namespace ferry {
namespace {

template <class Word>
std::uint64_t count_matching(std::span<const std::byte> bytes, Word mask, Word pattern) {
  const auto matches = [=](std::size_t index) {
    Word word;
    std::memcpy(&word, bytes.data() + index * sizeof word, sizeof word);
    return Word((word & mask) == pattern);
  };
  // Nearly always there is none, and a loop that only looks for one keeps its vectors as narrow as the words.
  const std::size_t size = bytes.size() / sizeof(Word);
  Word any = 0;
  for (std::size_t index = 0; index < size; ++index) any |= matches(index);
  std::uint64_t count = 0;
  for (std::size_t index = 0; any != 0 && index < size; ++index) count += matches(index);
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
