#include "kernels/cast.hpp"

#include "ferry/tree.hpp"
#include "kernels/vector.hpp"

namespace ferry::core {
namespace {

struct Castable {
  Dtype type;
  Float kind;
  std::uint64_t infinity;  ///< Its bits.
  std::string_view spellings;
};

constexpr std::array<Castable, 4> castable{{
    {dtype::f32, Float::f32, 0x7F800000, "f32 fp32 float32 float"},
    {dtype::bf16, Float::bf16, 0x7F80, "bf16 bfloat16"},
    {dtype::f16, Float::f16, 0x7C00, "f16 fp16 float16 half"},
    {dtype::f64, Float::f64, 0x7FF0000000000000, "f64 fp64 float64 double"},
}};

const Castable* find_castable(const Dtype& type) {
  const auto* found =
      std::find_if(castable.begin(), castable.end(), [&](const Castable& one) { return one.type == type; });
  return found == castable.end() ? nullptr : found;
}

double first_overflowing(const Dtype& from, Float to, std::span<const std::byte> in) {
  const Float kind = find_castable(from)->kind;
  double value = 0;
  auto* into = reinterpret_cast<std::byte*>(&value);
  while (kernels().cast(kind, to, in.data(), into, 1)) in = in.subspan(from.block_bytes);
  if (kind == Float::f64) {
    std::memcpy(into, in.data(), sizeof value);
  } else {
    kernels().cast(kind, Float::f64, in.data(), into, 1);
  }
  return value;
}

bool is_infinite(const Castable& type, const std::byte* value) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, value, type.type.block_bytes);
  return (bits & ~(std::uint64_t{1} << (8 * type.type.block_bytes - 1))) == type.infinity;
}

/// The largest finite value is the one whose bits come just before those of infinity.
void saturate(const Castable& from, const Castable& to, std::span<const std::byte> in, std::byte* out) {
  const std::size_t size = to.type.block_bytes;
  for (; !in.empty(); in = in.subspan(from.type.block_bytes), out += size) {
    if (!is_infinite(to, out) || is_infinite(from, in.data())) continue;
    std::uint64_t bits = 0;
    std::memcpy(&bits, out, size);
    --bits;
    std::memcpy(out, &bits, size);
  }
}

}  // namespace

Dtype castable_dtype_named(std::string_view name) {
  const std::string lowered = lower_case(name.starts_with("torch.") ? name.substr(6) : name);
  for (const Castable& one : castable) {
    if (is_one_of(lowered, one.spellings)) return one.type;
  }
  throw Error(Errc::invalid_argument, "cannot cast to " + quote(name), "choose from f64, f32, f16 and bf16");
}

void cast(const Dtype& from, const Dtype& to, std::span<const std::byte> in, std::byte* out, Overflow on_overflow) {
  const Float target = find_castable(to)->kind;
  if (kernels().cast(find_castable(from)->kind, target, in.data(), out, in.size() / from.block_bytes)) return;
  if (on_overflow == Overflow::saturate) saturate(*find_castable(from), *find_castable(to), in, out);
  if (on_overflow != Overflow::error) return;
  throw Error(Errc::overflow,
              concat("the value ", real_text(first_overflowing(from, target, in)), " overflows ", to.name,
                     ": it would become infinite"),
              concat(to == dtype::f16 ? "cast to bf16, which has the range of f32" : "choose a wider --dtype",
                     ", spare the tensor with --keep, or pass --on-overflow saturate"));
}

}  // namespace ferry::core
