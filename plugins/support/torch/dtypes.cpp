#include "torch/dtypes.hpp"

namespace ferry::torch {
namespace {

// Where two share a Dtype, the first is the one that is written.
constexpr std::array<ElementType, 32> element_types{{
    {"float32", "Float", dtype::f32},
    {"bfloat16", "BFloat16", dtype::bf16},
    {"float16", "Half", dtype::f16},
    {"float64", "Double", dtype::f64},
    {"int64", "Long", dtype::i64},
    {"int32", "Int", dtype::i32},
    {"int16", "Short", dtype::i16},
    {"int8", "Char", dtype::i8},
    {"uint8", "Byte", dtype::u8},
    {"bool", "Bool", dtype::boolean},
    {"complex64", "ComplexFloat", dtype::c64},
    {"complex128", "ComplexDouble", dtype::c128},
    {"complex32", "", dtype::c32},
    {"uint16", "", dtype::u16},
    {"uint32", "", dtype::u32},
    {"uint64", "", dtype::u64},
    {"float8_e4m3fn", "", dtype::f8_e4m3},
    {"float8_e5m2", "", dtype::f8_e5m2},
    {"float8_e4m3fnuz", "", dtype::f8_e4m3fnuz},
    {"float8_e5m2fnuz", "", dtype::f8_e5m2fnuz},
    {"float8_e8m0fnu", "", dtype::f8_e8m0},
    {"float4_e2m1fn_x2", "", dtype::f4},
    {"bits8", "", {"BITS8", 1, 1}},
    {"bits16", "", {"BITS16", 1, 2}},
    {"bits1x8", "", {"BITS1X8", 1, 1}},
    {"bits2x4", "", {"BITS2X4", 1, 1}},
    {"bits4x2", "", {"BITS4X2", 1, 1}},
    {"qint8", "QInt8", dtype::i8},
    {"quint8", "QUInt8", dtype::u8},
    {"qint32", "QInt32", dtype::i32},
    {"quint4x2", "QUInt4x2", {"QUINT4X2", 2, 1}},
    {"quint2x4", "QUInt2x4", {"QUINT2X4", 4, 1}},
}};

template <class Matches>
const ElementType* find_type(const Matches& matches) {
  const auto* found = std::find_if(element_types.begin(), element_types.end(), matches);
  return found == element_types.end() ? nullptr : found;
}

bool strip_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

}  // namespace

const ElementType* type_for_global(std::string_view dotted_name) {
  if (!strip_prefix(dotted_name, "torch.")) return nullptr;
  return find_type([&](const ElementType& type) { return type.name == dotted_name; });
}

const ElementType* type_for_class(std::string_view dotted_name, std::string_view suffix) {
  if (!dotted_name.ends_with(suffix) || !strip_prefix(dotted_name, "torch.")) return nullptr;
  strip_prefix(dotted_name, "cuda.");
  const std::string_view family = dotted_name.substr(0, dotted_name.size() - suffix.size());
  return family.empty() ? nullptr : find_type([&](const ElementType& type) { return type.family == family; });
}

const ElementType* type_for_dtype(const Dtype& dtype) {
  return find_type([&](const ElementType& type) { return type.dtype == dtype && !type.name.starts_with('q'); });
}

Dtype storage_dtype(std::string_view dotted_name) {
  if (const ElementType* type = type_for_class(dotted_name, "Storage")) return type->dtype;
  if (dotted_name == untyped_storage || is_one_of(dotted_name, "torch.UntypedStorage torch.storage._UntypedStorage"))
    return dtype::u8;
  throw Error(Errc::unsupported, "the storage class " + quote(dotted_name) + " is not known",
              "the file may need a newer TensorFerry");
}

bool is_quantisation_scheme(std::string_view dotted_name) {
  return strip_prefix(dotted_name, "torch.") && is_one_of(dotted_name,
                                                          "per_tensor_affine per_tensor_symmetric per_channel_affine "
                                                          "per_channel_symmetric per_channel_affine_float_qparams");
}

}  // namespace ferry::torch
