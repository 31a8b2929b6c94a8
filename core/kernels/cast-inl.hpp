// Casts among the four float types. Part of vector.cpp, once for each instruction set.
//
// Each goes through the bits of an F32. Highway's own demotions truncate, except where the processor does them.
#if defined(FERRY_CAST_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRY_CAST_INL
#undef FERRY_CAST_INL
#else
#define FERRY_CAST_INL
#endif

HWY_BEFORE_NAMESPACE();
namespace ferry::core::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Words = hn::ScalableTag<std::int32_t>;
using Floats = hn::Rebind<float, Words>;
using Halves = hn::Rebind<std::uint16_t, Words>;
using Bits = hn::Vec<Words>;

constexpr std::size_t lanes = hn::MaxLanes(Words{});
constexpr std::int32_t f32_infinity = 0x7F800000;
constexpr std::int32_t f32_magnitude = 0x7FFFFFFF;

HWY_INLINE Bits splat(std::int32_t value) { return hn::Set(Words{}, value); }

HWY_INLINE Bits load_halves(const std::byte* in) {
  return hn::PromoteTo(Words{}, hn::LoadU(Halves{}, reinterpret_cast<const std::uint16_t*>(in)));
}

struct F32 {
  static constexpr std::size_t size = 4;
  static constexpr std::int32_t first_overflow = f32_infinity;

  static HWY_INLINE Bits load(const std::byte* in) {
    return hn::LoadU(Words{}, reinterpret_cast<const std::int32_t*>(in));
  }
  static HWY_INLINE void store(Bits bits, std::byte* out) {
    hn::StoreU(bits, Words{}, reinterpret_cast<std::int32_t*>(out));
  }
};

struct BF16 {
  static constexpr std::size_t size = 2;
  static constexpr std::int32_t first_overflow = 0x7F7F8000;

  static HWY_INLINE Bits load(const std::byte* in) { return hn::ShiftLeft<16>(load_halves(in)); }

  static HWY_INLINE void store(Bits bits, std::byte* out) {
    const auto is_nan = hn::Gt(hn::And(bits, splat(f32_magnitude)), splat(f32_infinity));
    const Bits number = hn::IfThenElse(is_nan, splat(0x7FC00000), bits);
    const Bits odd = hn::And(hn::ShiftRight<16>(number), splat(1));
    const hn::Rebind<std::int16_t, Words> signed_halves;
    const Bits rounded = hn::ShiftRight<16>(hn::Add(number, hn::Add(odd, splat(0x7FFF))));
    hn::StoreU(hn::DemoteTo(signed_halves, rounded), signed_halves, reinterpret_cast<std::int16_t*>(out));
  }
};

struct F16 {
  static constexpr std::size_t size = 2;
  static constexpr std::int32_t first_overflow = 0x477FF000;  // 65520
  static constexpr std::int32_t bias_gap = (127 - 15) << 23;
  static constexpr std::int32_t smallest_normal = bias_gap + (1 << 23);

  static HWY_INLINE Bits load(const std::byte* in) {
    const Bits half = load_halves(in);
    const Bits magnitude = hn::And(half, splat(0x7FFF));
    const Bits normal = hn::Add(hn::ShiftLeft<13>(magnitude), splat(bias_gap));
    const auto subnormal = hn::Mul(hn::ConvertTo(Floats{}, magnitude), hn::Set(Floats{}, 0x1p-24F));
    Bits bits = hn::IfThenElse(hn::Lt(magnitude, splat(0x0400)), hn::BitCast(Words{}, subnormal), normal);
    bits = hn::IfThenElse(hn::Gt(magnitude, splat(0x7BFF)), hn::Or(bits, splat(f32_infinity)), bits);
    return hn::Or(bits, hn::ShiftLeft<16>(hn::Xor(half, magnitude)));
  }

  static HWY_INLINE void store(Bits bits, std::byte* out) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    const hn::Rebind<hwy::float16_t, Words> in_hardware;
    const auto demoted = hn::DemoteTo(in_hardware, hn::BitCast(Floats{}, bits));
    hn::StoreU(hn::BitCast(Halves{}, demoted), Halves{}, reinterpret_cast<std::uint16_t*>(out));
#else
    const Bits magnitude = hn::And(bits, splat(f32_magnitude));
    const Bits number = hn::Min(magnitude, splat(first_overflow));
    const Bits odd = hn::And(hn::ShiftRight<13>(number), splat(1));
    const Bits normal = hn::ShiftRight<13>(hn::Add(number, hn::Add(odd, splat(0xFFF - bias_gap))));
    // Floats near 0.5 are 2^-24 apart, as F16 subnormals are, so this addition does their rounding.
    const auto half = hn::Set(Floats{}, 0.5F);
    const Bits subnormal =
        hn::Sub(hn::BitCast(Words{}, hn::Add(hn::BitCast(Floats{}, number), half)), hn::BitCast(Words{}, half));
    const Bits rounded = hn::IfThenElse(hn::Lt(number, splat(smallest_normal)), subnormal, normal);
    const Bits sign = hn::And(hn::ShiftRight<16>(bits), splat(0x8000));
    const Bits result = hn::IfThenElse(hn::Gt(magnitude, splat(f32_infinity)), splat(0x7E00), rounded);
    hn::StoreU(hn::DemoteTo(Halves{}, hn::Or(result, sign)), Halves{}, reinterpret_cast<std::uint16_t*>(out));
#endif
  }
};

template <class From, class To>
HWY_INLINE Bits cast_vector(const std::byte* in, std::byte* out, Bits largest_finite) {
  const Bits bits = From::load(in);
  To::store(bits, out);
  // Nothing overflows in F32.
  if constexpr (std::is_same_v<To, F32>) return largest_finite;
  const Bits magnitude = hn::And(bits, splat(f32_magnitude));
  return hn::Max(largest_finite, hn::IfThenElseZero(hn::Lt(magnitude, splat(f32_infinity)), magnitude));
}

template <class From, class To>
bool cast_all(const std::byte* in, std::byte* out, std::size_t count) {
  Bits largest = splat(0);
  for (; count >= lanes; count -= lanes, in += lanes * From::size, out += lanes * To::size) {
    largest = cast_vector<From, To>(in, out, largest);
  }
  if (count > 0) {
    alignas(4) std::array<std::byte, lanes * From::size> last_in{};
    alignas(4) std::array<std::byte, lanes * To::size> last_out{};
    std::memcpy(last_in.data(), in, count * From::size);
    largest = cast_vector<From, To>(last_in.data(), last_out.data(), largest);
    std::memcpy(out, last_out.data(), count * To::size);
  }
  return hn::AllTrue(Words{}, hn::Lt(largest, splat(To::first_overflow)));
}

#if HWY_TARGET == HWY_SCALAR
constexpr auto cast_f32_to_bf16 = cast_all<F32, BF16>;
#else
/// The commonest cast of all. Nearly every run of weights has no NaN and nothing too large, and then needs only to be
/// rounded. Looking for those afterwards takes half the work of minding them.
inline bool cast_f32_to_bf16(const std::byte* in, std::byte* out, std::size_t count) {
  constexpr std::size_t run = 1024;
  const hn::Repartition<std::uint16_t, Words> halves;
  bool is_in_range = true;
  for (; count >= run; count -= run, in += run * F32::size, out += run * BF16::size) {
    Bits largest = splat(0);
    const auto rounded = [&](std::size_t at) HWY_ATTR {
      const Bits bits = F32::load(in + at * F32::size);
      largest = hn::Max(largest, hn::And(bits, splat(f32_magnitude)));
      const Bits odd = hn::And(hn::ShiftRight<16>(bits), splat(1));
      return hn::BitCast(halves, hn::Add(bits, hn::Add(odd, splat(0x7FFF))));
    };
    for (std::size_t at = 0; at < run; at += 2 * lanes)
      hn::StoreU(hn::ConcatOdd(halves, rounded(at + lanes), rounded(at)), halves,
                 reinterpret_cast<std::uint16_t*>(out) + at);
    if (!hn::AllTrue(Words{}, hn::Lt(largest, splat(BF16::first_overflow))))
      is_in_range &= cast_all<F32, BF16>(in, out, run);
  }
  return cast_all<F32, BF16>(in, out, count) && is_in_range;
}
#endif

template <class From>
bool cast_from(Float to, const std::byte* in, std::byte* out, std::size_t count) {
  if (to == Float::f16) return cast_all<From, F16>(in, out, count);
  return to == Float::bf16 ? cast_all<From, BF16>(in, out, count) : cast_all<From, F32>(in, out, count);
}

inline bool cast_narrow_types(Float from, Float to, const std::byte* in, std::byte* out, std::size_t count) {
  if (from == Float::f32 && to == Float::bf16) return cast_f32_to_bf16(in, out, count);
  if (from == Float::f16) return cast_from<F16>(to, in, out, count);
  return from == Float::bf16 ? cast_from<BF16>(to, in, out, count) : cast_from<F32>(to, in, out, count);
}

/// Rounding to odd keeps the fact that bits were lost, so that a second rounding gives what one would have.
/// The loop has no branches, so the compiler vectorises it for the target.
template <bool to_odd>
bool narrow_doubles(const std::byte* in, float* out, std::size_t count) {
  std::uint32_t overflowed = 0;
  for (std::size_t at = 0; at < count; ++at) {
    double value = 0;
    std::memcpy(&value, in + at * sizeof value, sizeof value);
    const auto nearest = float(value);
    const double size = std::fabs(value);
    const double nearest_size = std::fabs(double(nearest));
    overflowed |= std::uint32_t(nearest_size == HUGE_VAL) & std::uint32_t(size < HUGE_VAL);
    const std::uint32_t above = nearest_size > size ? 1 : 0;
    const std::uint32_t below = nearest_size < size ? 1 : 0;
    out[at] = to_odd ? std::bit_cast<float>((std::bit_cast<std::uint32_t>(nearest) - above) | above | below) : nearest;
  }
  return overflowed == 0;
}

inline bool cast(Float from, Float to, const std::byte* in, std::byte* out, std::size_t count) {
  if (from != Float::f64 && to != Float::f64) return cast_narrow_types(from, to, in, out, count);
  const auto size_of = [](Float type) -> std::size_t { return type == Float::f64 ? 8 : type == Float::f32 ? 4 : 2; };
  std::array<float, 1024> floats;  // NOLINT(cppcoreguidelines-pro-type-member-init): written before it is read.
  auto* between = reinterpret_cast<std::byte*>(floats.data());
  bool in_range = true;
  for (std::size_t done = 0; done < count; done += floats.size()) {
    const std::size_t batch = std::min(floats.size(), count - done);
    const std::byte* batch_in = in + done * size_of(from);
    std::byte* batch_out = out + done * size_of(to);
    if (from == Float::f64) {
      in_range &= (to == Float::f32 ? narrow_doubles<false> : narrow_doubles<true>)(batch_in, floats.data(), batch);
      in_range &= cast_narrow_types(Float::f32, to, between, batch_out, batch);
      continue;
    }
    cast_narrow_types(from, Float::f32, batch_in, between, batch);
    for (std::size_t at = 0; at < batch; ++at) {
      const double value = floats[at];
      std::memcpy(batch_out + at * sizeof value, &value, sizeof value);
    }
  }
  return in_range;
}

}  // namespace ferry::core::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
