#include "fill/banded_source.hpp"

#include "fill/tensor_reader.hpp"
#include "fill/tiled_source.hpp"
#include "fill/tiling.hpp"

namespace ferry::core {

const Source& source_for_computing(Arena& arena, const Tensor& tensor) {
  const Source& dense = arena.keep(make_tensor_source(arena, tensor));
  const Budget& budget = arena.context().budget;
  if (dense.size() == 0 || tensor.is_linear() || !Tiling{tensor, budget}.is_needed()) return dense;

  struct Bands {
    const Source& dense;
    std::uint64_t element_bytes;
  };
  const auto bands = std::make_shared<Bands>(Bands{dense, tensor.dtype.block_bytes});
  // The cache must hold one band for each thread, and the ones that are being used up.
  const std::uint64_t band_bytes = budget.cache_bytes() / (2 * std::uint64_t{budget.threads});
  auto tiled = sized<ferry_tiled>();
  tiled.dtype = to_c(tensor.dtype);
  tiled.element_count = element_count(tensor.shape);
  tiled.tile_elements = std::max<std::uint64_t>(std::min(band_bytes, budget.tile_bytes) / bands->element_bytes, 1);
  tiled.self = bands.get();
  tiled.compute = [](void* self, const ferry_tile* tile) {
    return guard([&] {
      const Bands& own = *static_cast<const Bands*>(self);
      own.dense.read(tile->first * own.element_bytes, {static_cast<std::byte*>(tile->out), tile->out_bytes});
    });
  };
  return arena.keep(make_tiled_source(arena, tiled, bands, {&dense}));
}

}  // namespace ferry::core
