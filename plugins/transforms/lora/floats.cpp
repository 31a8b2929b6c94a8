#include "floats.hpp"

#include "loops.hpp"
#include "lora/adapter.hpp"

namespace ferry::lora {
namespace {

Dtype float_type_of(const TensorInfo& tensor) {
  if (is_plain_float(tensor.dtype)) return *standard_dtype(tensor.dtype.name);
  throw Error(Errc::unsupported,
              concat("tensor ", quote(tensor.name), " is ", printable(tensor.dtype.name), ", which cannot be folded"),
              "save the adapter as F32, BF16 or F16");
}

}  // namespace

Floats::Floats(const CheckpointView& checkpoint, std::size_t index, const Session& session)
    : name_(checkpoint.tensor(index).name),
      dtype_(float_type_of(checkpoint.tensor(index))),
      source_(checkpoint.tensor_source(index)),
      cast_(session.caster()) {}

void Floats::read(std::uint64_t first, std::span<float> values) const {
  const std::size_t size = dtype_.block_bytes;
  if (dtype_ == dtype::f32) return source_.read(first * size, values.data(), values.size_bytes());
  const auto stored = std::make_unique_for_overwrite<std::byte[]>(values.size() * size);
  source_.read(first * size, stored.get(), values.size() * size);
  cast_(dtype_.name, dtype::f32.name, stored.get(), values.size(), values.data());
}

void Floats::read_finite(std::uint64_t first, std::span<float> values) const {
  read(first, values);
  if (are_finite(values)) return;
  throw Error(Errc::malformed, concat("the adapter's tensor ", quote(name_), " holds a NaN or an infinity"),
              "its training diverged; use an earlier save");
}

}  // namespace ferry::lora
