#include "compare/deviation.hpp"

#include <cmath>
#include <complex>
#include <limits>

#include "common/small_floats.hpp"
#include "ferry/source.hpp"
#include "kernels/vector.hpp"

namespace ferry::core {
namespace {

// Both sides of a strip, as doubles, stay in the L1 cache.
constexpr std::size_t strip_elements = 1024;

/// Holds any element exactly, 64-bit integers included.
using Wide = std::complex<long double>;
using Widen = void (*)(const std::byte* in, double* out, std::size_t count);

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

struct Numeric {
  Dtype type;
  Widen widen;  ///< Of each part, for a complex type. Null for one that a double cannot hold.
  bool is_complex = false;

  bool fits_double() const { return widen != nullptr && !is_complex; }

  Wide at(ConstBytes elements, std::size_t index) const {
    const std::byte* in = &elements[index * type.block_bytes];
    if (widen == nullptr)
      return type == dtype::i64 ? (long double)load_le<std::int64_t>(in) : (long double)load_le<std::uint64_t>(in);
    std::array<double, 2> parts{};
    widen(in, parts.data(), is_complex ? 2 : 1);
    return {parts[0], parts[1]};
  }
};

constexpr std::array<Numeric, 21> numerics{{
    {dtype::f32, widen_float<Float::f32>},
    {dtype::bf16, widen_float<Float::bf16>},
    {dtype::f16, widen_float<Float::f16>},
    {dtype::f64, widen_plain<double>},
    {dtype::i64, nullptr},
    {dtype::u64, nullptr},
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

const Numeric* find_numeric(const Dtype& type) {
  const auto* found =
      std::find_if(numerics.begin(), numerics.end(), [&](const Numeric& one) { return one.type == type; });
  return found == numerics.end() ? nullptr : found;
}

bool is_nan(const Wide& number) { return std::isnan(number.real()) || std::isnan(number.imag()); }
bool is_finite(const Wide& number) { return std::isfinite(number.real()) && std::isfinite(number.imag()); }

// It divides only when the largest relative error grows.
template <class Real>
void add_finite(Deviation& found, Real error, Real size, const Tolerance& tolerance) {
  found.differing_count += error > tolerance.absolute + tolerance.relative * size ? 1 : 0;
  found.absolute_error = std::max(found.absolute_error, double(error));
  if (error > found.relative_error * size) found.relative_error = double(error / size);
}

Deviation deviation_of(const Wide& first, const Wide& second, const Tolerance& tolerance) {
  if (first == second || (is_nan(first) && is_nan(second))) return {};
  if (!is_finite(first) || !is_finite(second)) return {1, 1};
  Deviation found;
  // In doubles, values on the very edge of the tolerance fall as they do in NumPy.
  if (const long double error = std::abs(first - second); std::isfinite(double(error))) {
    add_finite(found, double(error), double(std::abs(second)), tolerance);
  } else {
    add_finite(found, error, std::abs(second), tolerance);
  }
  return found;
}

Deviation deviation_of_doubles(const Numeric& first_type, ConstBytes first, const Numeric& second_type,
                               ConstBytes second, const Tolerance tolerance) {
  const std::size_t count = first.size() / first_type.type.block_bytes;
  std::array<double, strip_elements> ones;
  std::array<double, strip_elements> others;
  Deviation found;
  Deviation unusual;
  for (std::size_t begin = 0; begin < count; begin += strip_elements) {
    const std::size_t length = std::min(strip_elements, count - begin);
    first_type.widen(&first[begin * first_type.type.block_bytes], ones.data(), length);
    second_type.widen(&second[begin * second_type.type.block_bytes], others.data(), length);
    for (std::size_t at = 0; at < length; ++at) {
      if (const double error = std::abs(ones[at] - others[at]); error <= std::numeric_limits<double>::max())
          [[likely]] {
        add_finite(found, error, std::abs(others[at]), tolerance);
      } else {
        unusual.merge(deviation_of(Wide{ones[at]}, Wide{others[at]}, tolerance));
      }
    }
  }
  unusual.merge(Deviation{found});
  return unusual;
}

}  // namespace

void Deviation::merge(const Deviation& other) {
  differing_count += other.differing_count;
  not_finite_count += other.not_finite_count;
  absolute_error = std::max(absolute_error, other.absolute_error);
  relative_error = std::max(relative_error, other.relative_error);
}

bool is_numeric(const Dtype& type) { return find_numeric(type) != nullptr; }

Deviation deviation_of(const Dtype& first_type, ConstBytes first, const Dtype& second_type, ConstBytes second,
                       const Tolerance& tolerance) {
  if (first_type == second_type && std::memcmp(first.data(), second.data(), first.size()) == 0) return {};
  const Numeric* one = find_numeric(first_type);
  const Numeric* other = find_numeric(second_type);
  Deviation found;
  if (one == nullptr || other == nullptr) {
    for (std::size_t at = 0; at < first.size(); ++at) found.differing_count += first[at] != second[at] ? 1 : 0;
    return found;
  }
  if (one->fits_double() && other->fits_double()) return deviation_of_doubles(*one, first, *other, second, tolerance);
  for (std::size_t at = 0; at < first.size() / first_type.block_bytes; ++at)
    found.merge(deviation_of(one->at(first, at), other->at(second, at), tolerance));
  return found;
}

}  // namespace ferry::core
