// Element types and shapes.
#pragma once

#include <array>
#include <optional>
#include <span>

#include "ferry/checked.hpp"

namespace ferry {

/// Elements lie in blocks, so that a type narrower than a byte, or a quantised one, has a size too.
struct Dtype {
  std::string_view name;
  std::uint32_t block_elements = 1;
  std::uint32_t block_bytes = 0;

  friend bool operator==(const Dtype&, const Dtype&) = default;
};

/// The standard types, spelled as in safetensors where it has them.
namespace dtype {
inline constexpr Dtype boolean{"BOOL", 1, 1};
inline constexpr Dtype u8{"U8", 1, 1};
inline constexpr Dtype i8{"I8", 1, 1};
inline constexpr Dtype u16{"U16", 1, 2};
inline constexpr Dtype i16{"I16", 1, 2};
inline constexpr Dtype u32{"U32", 1, 4};
inline constexpr Dtype i32{"I32", 1, 4};
inline constexpr Dtype u64{"U64", 1, 8};
inline constexpr Dtype i64{"I64", 1, 8};
inline constexpr Dtype f4{"F4", 2, 1};
inline constexpr Dtype f6_e2m3{"F6_E2M3", 4, 3};
inline constexpr Dtype f6_e3m2{"F6_E3M2", 4, 3};
inline constexpr Dtype f8_e4m3{"F8_E4M3", 1, 1};
inline constexpr Dtype f8_e5m2{"F8_E5M2", 1, 1};
inline constexpr Dtype f8_e8m0{"F8_E8M0", 1, 1};
inline constexpr Dtype f8_e4m3fnuz{"F8_E4M3FNUZ", 1, 1};
inline constexpr Dtype f8_e5m2fnuz{"F8_E5M2FNUZ", 1, 1};
inline constexpr Dtype f16{"F16", 1, 2};
inline constexpr Dtype bf16{"BF16", 1, 2};
inline constexpr Dtype f32{"F32", 1, 4};
inline constexpr Dtype f64{"F64", 1, 8};
inline constexpr Dtype c32{"C32", 1, 4};
inline constexpr Dtype c64{"C64", 1, 8};
inline constexpr Dtype c128{"C128", 1, 16};

inline constexpr std::array standard{f32,     bf16,        f16,         f64,     i64,     i32, i16,     i8,
                                     u64,     u32,         u16,         u8,      boolean, c32, c64,     c128,
                                     f8_e4m3, f8_e4m3fnuz, f8_e5m2fnuz, f8_e5m2, f8_e8m0, f4,  f6_e2m3, f6_e3m2};
}  // namespace dtype

inline std::optional<Dtype> standard_dtype(std::string_view name) {
  for (const Dtype& known : dtype::standard) {
    if (known.name == name) return known;
  }
  return std::nullopt;
}

/// Whether it is one of the four types that casts convert among.
inline bool is_castable(const Dtype& type) {
  return type == dtype::f32 || type == dtype::bf16 || type == dtype::f16 || type == dtype::f64;
}

inline ferry_dtype to_c(const Dtype& type) { return {to_c(type.name), type.block_elements, type.block_bytes}; }
inline Dtype from_c(const ferry_dtype& type) { return {view(type.name), type.block_elements, type.block_bytes}; }

using Shape = std::vector<std::uint64_t>;
using ShapeView = std::span<const std::uint64_t>;

/// The C side takes NULL for "all of it".
inline const std::uint64_t* axes_or_null(ShapeView values) { return values.empty() ? nullptr : values.data(); }

/// "[2, 3]"
inline std::string shape_text(ShapeView shape) {
  std::string text = "[";
  for (const std::uint64_t extent : shape) text.append(text.size() == 1 ? "" : ", ").append(std::to_string(extent));
  text += ']';
  return text;
}

/// For messages about a box.
inline std::string region_text(ShapeView origin, ShapeView extent) {
  return concat("the region of shape ", shape_text(extent), " at ", shape_text(origin));
}

inline std::uint64_t element_count(ShapeView shape) {
  if (std::find(shape.begin(), shape.end(), 0) != shape.end()) return 0;
  std::uint64_t count = 1;
  for (const std::uint64_t extent : shape) count = checked_mul(count, extent);
  return count;
}

inline std::uint64_t byte_size(const Dtype& type, ShapeView shape) {
  const std::uint64_t count = element_count(shape);
  if (type.block_elements == 1) return checked_mul(count, type.block_bytes);
  if (count % type.block_elements != 0) {
    malformed("shape ", shape_text(shape), " does not fill whole ", type.name, " blocks of ", type.block_elements);
  }
  return checked_mul(count / type.block_elements, type.block_bytes);
}

/// Row-major strides, in elements.
inline Shape dense_strides(ShapeView shape) {
  Shape strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis-- > 1;) {
    strides[axis - 1] = checked_mul(strides[axis], std::max<std::uint64_t>(shape[axis], 1));
  }
  return strides;
}

/// How many elements lie from the first of a strided box to its last, both included.
inline std::uint64_t strided_span(ShapeView extent, ShapeView strides) {
  if (element_count(extent) == 0) return 0;
  std::uint64_t span = 1;
  for (std::size_t axis = 0; axis < extent.size(); ++axis) {
    span = checked_add(span, checked_mul(extent[axis] - 1, strides[axis]));
  }
  return span;
}

}  // namespace ferry
