// In every type, a run of weights is `scale * level - minimum` with small integer levels. The types differ in how
// they pack those three. Each layout below lists its fields in order; a "half" is an F16.
#include "ggml/blocks.hpp"

#include "common/small_floats.hpp"
#include "ferry/source.hpp"
#include "ggml/tensor_types.hpp"

namespace ferry::ggml {
namespace {

using Packed = const std::uint8_t*;
template <std::size_t count>
using Levels = std::array<std::int8_t, count>;

float half_at(Packed bytes) { return f16_to_float(load_le<std::uint16_t>(bytes)); }

/// Splits bytes into fields of `bits`. Of each `run` bytes, all the lowest fields come first, then all the next.
template <std::size_t count, unsigned bits, std::size_t run>
Levels<count> unpack(Packed bytes) {
  constexpr std::size_t per_byte = 8 / bits;
  Levels<count> fields;
  for (std::size_t start = 0; start < count / per_byte; start += run) {
    for (std::size_t field = 0; field < per_byte; ++field) {
      for (std::size_t at = 0; at < run; ++at) {
        fields[start * per_byte + field * run + at] =
            std::int8_t((bytes[start + at] >> (field * bits)) & ((1U << bits) - 1));
      }
    }
  }
  return fields;
}

/// Puts `high` above the `low_bits` of `low`, and moves zero to `centre`.
template <unsigned low_bits, std::size_t count>
Levels<count> join(const Levels<count>& low, const Levels<count>& high, int centre = 0) {
  Levels<count> levels;
  for (std::size_t at = 0; at < count; ++at) levels[at] = std::int8_t(low[at] + (high[at] << low_bits) - centre);
  return levels;
}

/// Writes run number `index` of a block.
template <std::size_t run, std::size_t count>
void put_run(const Levels<count>& levels, std::size_t index, float scale, float minimum, std::byte* floats) {
  // Unrolled first, a short run would not be vectorised.
#pragma GCC unroll 1
  for (std::size_t at = 0; at < run; ++at) {
    const float weight = scale * float(levels[index * run + at]) - minimum;
    std::memcpy(floats + (index * run + at) * sizeof weight, &weight, sizeof weight);
  }
}

Levels<32> nibbles(Packed bytes) { return unpack<32, 4, 16>(bytes); }

/// The bits of four bytes in order, one to a byte.
Levels<32> spread_bits(Packed bytes) {
  constexpr std::uint64_t each_byte = 0x0101010101010101;
  std::array<std::uint64_t, 4> spread;
  for (std::size_t at = 0; at < spread.size(); ++at) {
    // Byte k of the product keeps only bit k; the sum carries that bit to the top of its byte.
    const std::uint64_t picked = bytes[at] * each_byte & 0x8040201008040201;
    spread[at] = (picked + 0x7F * each_byte) >> 7U & each_byte;
  }
  return std::bit_cast<Levels<32>>(spread);
}

template <std::size_t count>
Levels<count> look_up(Levels<count> levels, const Levels<16>& table) {
  for (std::int8_t& level : levels) level = table[std::uint8_t(level)];
  return levels;
}

// Half scale, 2-bit levels.
void q2_0(Packed block, std::byte* floats) {
  put_run<64>(join<2>(unpack<64, 2, 1>(block + 2), {}, 1), 0, half_at(block), 0, floats);
}

// Half scale, 4-bit levels.
void q4_0(Packed block, std::byte* floats) {
  put_run<32>(join<4>(nibbles(block + 2), {}, 8), 0, half_at(block), 0, floats);
}

// Half scale, half offset, 4-bit levels.
void q4_1(Packed block, std::byte* floats) {
  put_run<32>(nibbles(block + 4), 0, half_at(block), -half_at(block + 2), floats);
}

// Half scale, fifth bits, low 4 bits.
void q5_0(Packed block, std::byte* floats) {
  put_run<32>(join<4>(nibbles(block + 6), spread_bits(block + 2), 16), 0, half_at(block), 0, floats);
}

// Half scale, half offset, fifth bits, low 4 bits.
void q5_1(Packed block, std::byte* floats) {
  put_run<32>(join<4>(nibbles(block + 8), spread_bits(block + 4)), 0, half_at(block), -half_at(block + 2), floats);
}

// Half scale, signed bytes.
void q8_0(Packed block, std::byte* floats) {
  put_run<32>(load_le<Levels<32>>(block + 2), 0, half_at(block), 0, floats);
}

// The K types have 256 weights in runs of 16 or 32, whose scales and minimums are small multiples of the block's.

// 4-bit scale and minimum for each run, 2-bit levels, half scale, half minimum.
void q2_k(Packed block, std::byte* floats) {
  const auto factors = nibbles(block);
  const auto levels = unpack<256, 2, 32>(block + 16);
  const float scale = half_at(block + 80);
  const float minimum = half_at(block + 82);
  for (std::size_t run = 0; run < 16; ++run)
    put_run<16>(levels, run, scale * float(factors[run]), minimum * float(factors[16 + run]), floats);
}

// Third bits, low 2 bits, low 4 bits of the runs' scales, their high 2 bits, half scale.
void q3_k(Packed block, std::byte* floats) {
  const auto levels = join<2>(unpack<256, 2, 32>(block + 32), unpack<256, 1, 32>(block), 4);
  const auto factors = join<4>(unpack<16, 4, 8>(block + 96), unpack<16, 2, 4>(block + 104), 32);
  const float scale = half_at(block + 108);
  for (std::size_t run = 0; run < 16; ++run) put_run<16>(levels, run, scale * float(factors[run]), 0, floats);
}

/// For a block that starts: half scale, half minimum, 12 bytes with a 6-bit scale and minimum for each of 8 runs.
void put_six_bit_runs(Packed block, const Levels<256>& levels, std::byte* floats) {
  const float scale = half_at(block);
  const float minimum = half_at(block + 2);
  for (std::size_t run = 0; run < 4; ++run) {
    // The first four runs have six bits of a byte each. The other two bits top up a nibble for the last four.
    const int scales = block[4 + run];
    const int minimums = block[8 + run];
    const int rest = block[12 + run];
    put_run<32>(levels, run, scale * float(scales % 64), minimum * float(minimums % 64), floats);
    const int later_scale = rest % 16 + scales / 64 * 16;
    const int later_minimum = rest / 16 + minimums / 64 * 16;
    put_run<32>(levels, run + 4, scale * float(later_scale), minimum * float(later_minimum), floats);
  }
}

// Scales and minimums, 4-bit levels.
void q4_k(Packed block, std::byte* floats) { put_six_bit_runs(block, unpack<256, 4, 32>(block + 16), floats); }

// Scales and minimums, fifth bits, low 4 bits.
void q5_k(Packed block, std::byte* floats) {
  put_six_bit_runs(block, join<4>(unpack<256, 4, 32>(block + 48), unpack<256, 1, 32>(block + 16)), floats);
}

// Low 4 bits, high 2 bits, a signed byte for each run's scale, half scale.
void q6_k(Packed block, std::byte* floats) {
  const auto levels = join<4>(unpack<256, 4, 64>(block), unpack<256, 2, 32>(block + 128), 32);
  const auto factors = load_le<Levels<16>>(block + 192);
  const float scale = half_at(block + 208);
  for (std::size_t run = 0; run < 16; ++run) put_run<16>(levels, run, scale * float(factors[run]), 0, floats);
}

constexpr Levels<16> iq4_levels{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};

// Half scale, 4-bit indices of levels.
void iq4_nl(Packed block, std::byte* floats) {
  put_run<32>(look_up(nibbles(block + 2), iq4_levels), 0, half_at(block), 0, floats);
}

// Half scale, high 2 bits of the runs' scales, their low 4 bits, 4-bit indices of levels.
void iq4_xs(Packed block, std::byte* floats) {
  const auto factors = join<4>(unpack<8, 4, 1>(block + 4), unpack<8, 2, 1>(block + 2), 32);
  const auto levels = look_up(unpack<256, 4, 16>(block + 8), iq4_levels);
  const float scale = half_at(block);
  for (std::size_t run = 0; run < 8; ++run) put_run<32>(levels, run, scale * float(factors[run]), 0, floats);
}

// A power of two with a bias of 127, 4-bit floats. Doubled, those are integers; so the scale is halved.
void mxfp4(Packed block, std::byte* floats) {
  constexpr Levels<16> doubled{0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
  const std::uint32_t exponent = block[0];
  const auto scale = std::bit_cast<float>(exponent >= 2 ? (exponent - 1) << 23U : 1U << (21 + exponent));
  put_run<32>(look_up(nibbles(block + 1), doubled), 0, scale, 0, floats);
}

template <void (*expand_one)(Packed, std::byte*)>
void expand_blocks(const Dtype& type, Packed blocks, std::size_t count, std::byte* floats) {
  const std::size_t stored_bytes = type.block_bytes;
  const std::size_t float_bytes = type.block_elements * sizeof(float);
  for (std::size_t at = 0; at < count; ++at) expand_one(blocks + at * stored_bytes, floats + at * float_bytes);
}

constexpr std::array known_types{
    BlockType{type_named("Q2_0"), expand_blocks<q2_0>},     BlockType{type_named("Q4_0"), expand_blocks<q4_0>},
    BlockType{type_named("Q4_1"), expand_blocks<q4_1>},     BlockType{type_named("Q5_0"), expand_blocks<q5_0>},
    BlockType{type_named("Q5_1"), expand_blocks<q5_1>},     BlockType{type_named("Q8_0"), expand_blocks<q8_0>},
    BlockType{type_named("Q2_K"), expand_blocks<q2_k>},     BlockType{type_named("Q3_K"), expand_blocks<q3_k>},
    BlockType{type_named("Q4_K"), expand_blocks<q4_k>},     BlockType{type_named("Q5_K"), expand_blocks<q5_k>},
    BlockType{type_named("Q6_K"), expand_blocks<q6_k>},     BlockType{type_named("IQ4_NL"), expand_blocks<iq4_nl>},
    BlockType{type_named("IQ4_XS"), expand_blocks<iq4_xs>}, BlockType{type_named("MXFP4"), expand_blocks<mxfp4>},
};

}  // namespace

std::span<const BlockType> block_types() { return known_types; }

const BlockType* find_block_type(const Dtype& type) {
  for (const BlockType& known : known_types) {
    if (known.dtype == type) return &known;
  }
  return nullptr;
}

}  // namespace ferry::ggml
