#include "compare/numeric.hpp"

#include "common/small_floats.hpp"
#include "ferry/source.hpp"
#include "kernels/vector.hpp"

namespace ferry::core {
namespace {

template <class Number>
void widen_plain(const std::byte* in, double* out, std::size_t count) {
  for (std::size_t at = 0; at < count; ++at) out[at] = double(load_le<Number>(in + at * sizeof(Number)));
}

template <Float kind>
void widen_float(const std::byte* in, double* out, std::size_t count) {
  kernels().cast(kind, Float::f64, in, reinterpret_cast<std::byte*>(out), count);
}

float truth(std::uint8_t code) { return code == 0 ? 0 : 1; }

template <float (*value_of)(std::uint8_t)>
void widen_byte(const std::byte* in, double* out, std::size_t count) {
  for (std::size_t at = 0; at < count; ++at) out[at] = value_of(std::uint8_t(in[at]));
}

constexpr std::array<Numeric, 21> numerics{{
    {dtype::f32, widen_float<Float::f32>},
    {dtype::bf16, widen_float<Float::bf16>},
    {dtype::f16, widen_float<Float::f16>},
    {dtype::f64, widen_plain<double>},
    {dtype::i64, widen_plain<std::int64_t>},
    {dtype::u64, widen_plain<std::uint64_t>},
    {dtype::i32, widen_plain<std::int32_t>},
    {dtype::u32, widen_plain<std::uint32_t>},
    {dtype::i16, widen_plain<std::int16_t>},
    {dtype::u16, widen_plain<std::uint16_t>},
    {dtype::i8, widen_plain<std::int8_t>},
    {dtype::u8, widen_plain<std::uint8_t>},
    {dtype::boolean, widen_byte<truth>},
    {dtype::f8_e4m3, widen_byte<E4M3::to_float>},
    {dtype::f8_e5m2, widen_byte<E5M2::to_float>},
    {dtype::f8_e4m3fnuz, widen_byte<E4M3Fnuz::to_float>},
    {dtype::f8_e5m2fnuz, widen_byte<E5M2Fnuz::to_float>},
    {dtype::f8_e8m0, widen_byte<e8m0_to_float>},
    {dtype::c32, widen_float<Float::f16>, true},
    {dtype::c64, widen_float<Float::f32>, true},
    {dtype::c128, widen_plain<double>, true},
}};

}  // namespace

Wide Numeric::at(ConstBytes elements, std::size_t index) const {
  const std::byte* in = &elements[index * type.block_bytes];
  if (type == dtype::i64) return (long double)load_le<std::int64_t>(in);
  if (type == dtype::u64) return (long double)load_le<std::uint64_t>(in);
  std::array<double, 2> parts{};
  widen(in, parts.data(), is_complex ? 2 : 1);
  return {parts[0], parts[1]};
}

const Numeric* find_numeric(const Dtype& type) {
  const auto* found =
      std::find_if(numerics.begin(), numerics.end(), [&](const Numeric& one) { return one.type == type; });
  return found == numerics.end() ? nullptr : found;
}

}  // namespace ferry::core
