#include "adapter_floats.hpp"

#include "common/finite.hpp"
#include "ferry/view.hpp"

namespace ferry::lora {
namespace {

constexpr std::uint64_t cached_tile_elements = 16 << 10;

class FiniteFloats final : public Tiled {
 public:
  FiniteFloats(std::string_view name, const Floats& values, bool is_cached)
      : name_(name), values_(values), is_cached_(is_cached) {}

  TileSizes sizes() const override {
    return is_cached_ ? TileSizes{.tile_elements = cached_tile_elements, .flags = FERRY_TILED_REREAD} : TileSizes{};
  }
  std::vector<Source> inputs() const override { return {values_.source()}; }

  void compute(const Tile& tile, std::span<std::byte> out, std::span<std::byte> /*scratch*/) const override {
    values_.read(tile.first, as_span<float>(out));
    if (!find_not_finite(dtype::f32, out)) return;
    throw Error(Errc::malformed, concat("the adapter's tensor ", quote(name_), " holds a NaN or an infinity"),
                "its training diverged; use an earlier save");
  }

 private:
  std::string name_;
  Floats values_;
  bool is_cached_;
};

/// `used_bytes` is how much of it one tile of a weight needs.
Floats checked(std::string_view name, const Floats& values, Use use, std::uint64_t used_bytes, Catalog& catalog) {
  // What is too large for the cache would be pushed out before its next use, and is better read as it is needed.
  const bool is_cached = use == Use::repeatedly && used_bytes <= catalog.budget().thread_bytes;
  return Floats{
      compute_tiles(catalog, dtype::f32, values.count(), std::make_unique<FiniteFloats>(name, values, is_cached))};
}

}  // namespace

void require_foldable(const TensorInfo& tensor) {
  if (is_castable(tensor.dtype)) return;
  throw Error(Errc::unsupported,
              concat("tensor ", quote(tensor.name), " is ", printable(tensor.dtype.name), ", which cannot be folded"),
              "save the adapter as F32, BF16 or F16");
}

Floats adapter_floats(const CheckpointView& adapter, std::size_t index, Use use, Catalog& catalog) {
  const TensorInfo tensor = adapter.tensor(index);
  require_foldable(tensor);
  const Floats values{adapter, index};
  return checked(tensor.name, values, use, values.source().size(), catalog);
}

Floats floats_by_expert(const CheckpointView& adapter, std::size_t index, std::uint64_t experts, Use use,
                        Catalog& catalog) {
  const TensorInfo tensor = adapter.tensor(index);
  require_foldable(tensor);
  const View stored = View{catalog, adapter, index}.reshape({tensor.shape[0], tensor.shape[1] / experts, experts});
  const Floats values{stored.permute({2, 0, 1}).rounded_to(dtype::f32).bytes()};
  return checked(tensor.name, values, use, values.source().size() / experts, catalog);
}

}  // namespace ferry::lora
