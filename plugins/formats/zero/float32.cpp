#include "float32.hpp"

#include "common/small_floats.hpp"

namespace ferry::zero {
namespace {

class Float32Bytes final : public ComputedBytes {
 public:
  Float32Bytes(Source stored, const Dtype& type, bool is_big_endian)
      : stored_(stored), type_(type), is_big_endian_(is_big_endian) {}

  void read(std::uint64_t offset, std::span<std::byte> buffer) const override {
    const std::uint64_t first = offset / sizeof(float);
    std::vector<float> values((offset + buffer.size() + sizeof(float) - 1) / sizeof(float) - first);
    std::string bytes = stored_.read(first * type_.block_bytes, values.size() * type_.block_bytes);
    char* element = bytes.data();
    const auto convert = type_ == dtype::f64 ? from_double : type_ == dtype::f16 ? from_half : from_bfloat;
    for (float& value : values) {
      if (is_big_endian_) std::reverse(element, element + type_.block_bytes);
      value = convert(element);
      element += type_.block_bytes;
    }
    std::copy_n(std::as_bytes(std::span{values}).data() + offset % sizeof(float), buffer.size(), buffer.data());
  }

 private:
  static float from_double(const char* bytes) { return float(load_le<double>(bytes)); }
  static float from_half(const char* bytes) { return f16_to_float(load_le<std::uint16_t>(bytes)); }
  static float from_bfloat(const char* bytes) { return bf16_to_float(load_le<std::uint16_t>(bytes)); }

  Source stored_;
  Dtype type_;
  bool is_big_endian_;
};

}  // namespace

torch::StoredTensor as_float32(torch::StoredTensor tensor, Catalog& catalog) {
  if (!tensor.source || !is_one_of(tensor.dtype.name, "F16 BF16 F64")) return tensor;
  if (tensor.dtype == dtype::f64) catalog.note("F64 buffers were rounded to F32, as zero_to_fp32 does");
  const Source stored = tensor.source;
  const bool is_big_endian = (tensor.flags & FERRY_CHUNK_BIG_ENDIAN) != 0;
  tensor.source = catalog.compute(checked_mul(stored.size() / tensor.dtype.block_bytes, sizeof(float)), {&stored, 1},
                                  std::make_unique<Float32Bytes>(stored, tensor.dtype, is_big_endian));
  tensor.byte_offset = tensor.byte_offset / tensor.dtype.block_bytes * sizeof(float);
  tensor.flags &= ~unsigned{FERRY_CHUNK_BIG_ENDIAN};
  tensor.dtype = dtype::f32;
  return tensor;
}

}  // namespace ferry::zero
