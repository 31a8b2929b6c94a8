#include "kernels/fix_up.hpp"

namespace ferry::core {
namespace {

bool is_complex(const Dtype& type) { return is_one_of(type.name, "C32 C64 C128"); }
bool is_integer(const Dtype& type) { return is_one_of(type.name, "I8 I16 I32 I64 U8 U16 U32 U64"); }
std::size_t part_bytes(const Dtype& type) { return is_complex(type) ? type.block_bytes / 2 : type.block_bytes; }

template <class Word, class Change>
void change_each(std::span<std::byte> bytes, const Change& change) {
  for (std::size_t at = 0; at < bytes.size(); at += sizeof(Word)) {
    Word word;
    std::memcpy(&word, &bytes[at], sizeof word);
    word = Word(change(word));
    std::memcpy(&bytes[at], &word, sizeof word);
  }
}

void swap_bytes(std::size_t width, std::span<std::byte> bytes) {
  if (width == 2) change_each<std::uint16_t>(bytes, [](std::uint16_t word) { return __builtin_bswap16(word); });
  if (width == 4) change_each<std::uint32_t>(bytes, [](std::uint32_t word) { return __builtin_bswap32(word); });
  if (width == 8) change_each<std::uint64_t>(bytes, [](std::uint64_t word) { return __builtin_bswap64(word); });
}

void negate_integers(std::size_t width, std::span<std::byte> bytes) {
  const auto negate = [](auto word) { return ~word + 1U; };
  if (width == 1) change_each<std::uint8_t>(bytes, negate);
  if (width == 2) change_each<std::uint16_t>(bytes, negate);
  if (width == 4) change_each<std::uint32_t>(bytes, negate);
  if (width == 8) change_each<std::uint64_t>(bytes, negate);
}

void flip_signs(std::size_t sign_byte, std::size_t step, std::span<std::byte> bytes) {
  for (std::size_t at = sign_byte; at < bytes.size(); at += step) bytes[at] ^= std::byte{0x80};
}

}  // namespace

void require_fixable(const Dtype& type, std::uint32_t flags) {
  if (flags == 0) return;
  if (flags > (FERRY_CHUNK_BIG_ENDIAN | FERRY_CHUNK_CONJUGATE | FERRY_CHUNK_NEGATE)) {
    throw Error(Errc::invalid_argument, concat("a chunk has the unknown flags ", flags));
  }
  const std::size_t part = part_bytes(type);
  const bool swappable = part == 1 || (type.block_elements == 1 && (part == 2 || part == 4 || part == 8));
  if ((flags & FERRY_CHUNK_BIG_ENDIAN) != 0 && !swappable) {
    throw Error(Errc::unsupported, concat("big-endian ", printable(type.name), " data is not supported"));
  }
  const bool negatable = is_complex(type) || is_integer(type) || is_one_of(type.name, "F16 BF16 F32 F64");
  if ((flags & FERRY_CHUNK_NEGATE) != 0 && !negatable) {
    throw Error(Errc::unsupported, concat("a negated view of ", printable(type.name), " data is not supported"));
  }
}

void fix_up(const Dtype& type, std::uint32_t flags, std::span<std::byte> elements) {
  if (flags == 0) return;
  const std::size_t part = part_bytes(type);
  if ((flags & FERRY_CHUNK_BIG_ENDIAN) != 0) swap_bytes(part, elements);
  if ((flags & FERRY_CHUNK_CONJUGATE) != 0 && is_complex(type)) flip_signs(2 * part - 1, 2 * part, elements);
  if ((flags & FERRY_CHUNK_NEGATE) == 0) return;
  if (is_integer(type)) {
    negate_integers(part, elements);
  } else {
    flip_signs(part - 1, part, elements);
  }
}

}  // namespace ferry::core
