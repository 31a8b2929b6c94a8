// Computing a tensor a tile at a time. The author writes the arithmetic; the core supplies threads, alignment, caching,
// the memory budget and cancelling.
#pragma once

#include "ferry/catalog.hpp"

namespace ferry {

/// A run of a tensor's elements, counted in row-major order.
struct Tile {
  std::uint64_t first;
  std::size_t count;
  std::size_t pass = 0;  ///< When measuring: which pass this is.
};

/// The memory that a Tiled is given, as numbers.
template <class Number, class Byte>
std::span<Number> as_span(std::span<Byte> bytes) {
  return {reinterpret_cast<Number*>(bytes.data()), bytes.size() / sizeof(Number)};
}

/// ferry_tiled in host.h has the rules for each member.
struct TileSizes {
  std::uint64_t tile_elements = 1;  ///< What can only be computed together.
  std::uint64_t scratch_bytes = 0;  ///< For each tile that one call computes.
  std::uint64_t pass_count = 0;     ///< Passes that measure all elements before any is computed.
  std::uint64_t pass_tile_elements = 64 << 10;
  std::uint64_t pass_scratch_bytes = 0;
  std::uint64_t partial_bytes = 0;  ///< Of what `measure` finds in one tile.
  std::uint32_t flags = 0;          ///< FERRY_TILED_*
};

/// An element's bytes must not depend on which others are computed with it. `ferry plugins check` tests that.
class Tiled {
 public:
  virtual ~Tiled() = default;

  virtual TileSizes sizes() const { return {}; }
  /// The sources that it reads. A conversion verifies their checksums.
  virtual std::vector<Source> inputs() const = 0;

  /// Fills `out` for one tile or several in a row. Called from many threads at once.
  virtual void compute(const Tile& tile, std::span<std::byte> out, std::span<std::byte> scratch) const = 0;

  /// Whether `compute_bf16` may be called instead when the values are wanted as BF16. host.h has the rules.
  virtual bool can_compute_bf16() const { return false; }
  /// Returns true if it has seen that every value is finite, which saves the core a look at them.
  virtual bool compute_bf16(const Tile& /*tile*/, std::span<std::byte> /*out*/,
                            std::span<std::byte> /*scratch*/) const {
    return false;
  }

  /// Fills `partial`, which starts as zeros, with what a pass finds in one tile. Called from many threads at once.
  virtual void measure(const Tile& /*tile*/, std::span<std::byte> /*partial*/, std::span<std::byte> /*scratch*/) const {
  }
  /// Takes in one tile's partial result. Tiles come in order, so a sum is the same at any thread count.
  virtual void combine(const Tile& /*tile*/, std::span<const std::byte> /*partial*/) {}
};

namespace detail {

inline Tile tile_of(const ferry_tile& tile) { return {tile.first, tile.count, tile.pass}; }
inline std::span<std::byte> out_of(const ferry_tile& tile) {
  return {static_cast<std::byte*>(tile.out), tile.out_bytes};
}
inline std::span<std::byte> scratch_of(const ferry_tile& tile) {
  return {static_cast<std::byte*>(tile.scratch), tile.scratch_bytes};
}

}  // namespace detail

/// The dense bytes of `count` elements, which `tiled` computes when they are read.
inline Source compute_tiles(Catalog& catalog, const Dtype& type, std::uint64_t count, std::unique_ptr<Tiled> tiled) {
  using namespace detail;
  std::vector<const ferry_source*> inputs;
  for (const Source& input : tiled->inputs()) inputs.push_back(input.handle());
  const TileSizes sizes = tiled->sizes();

  auto described = sized<ferry_tiled>();
  described.flags = sizes.flags;
  described.dtype = to_c(type);
  described.element_count = count;
  described.tile_elements = sizes.tile_elements;
  described.scratch_bytes = sizes.scratch_bytes;
  described.pass_count = sizes.pass_count;
  described.pass_tile_elements = sizes.pass_tile_elements;
  described.pass_scratch_bytes = sizes.pass_scratch_bytes;
  described.partial_bytes = sizes.partial_bytes;
  described.inputs = inputs.data();
  described.input_count = inputs.size();
  described.compute = [](void* self, const ferry_tile* tile) {
    return guard([&] { as<Tiled>(self).compute(tile_of(*tile), out_of(*tile), scratch_of(*tile)); });
  };
  described.measure = [](void* self, const ferry_tile* tile) {
    return guard([&] { as<Tiled>(self).measure(tile_of(*tile), out_of(*tile), scratch_of(*tile)); });
  };
  described.combine = [](void* self, const ferry_tile* tile) {
    return guard([&] { as<Tiled>(self).combine(tile_of(*tile), out_of(*tile)); });
  };
  if (tiled->can_compute_bf16()) {
    described.compute_bf16 = [](void* self, const ferry_tile* tile, int* all_finite) {
      return guard(
          [&] { *all_finite = as<Tiled>(self).compute_bf16(tile_of(*tile), out_of(*tile), scratch_of(*tile)); });
    };
  }
  described.release = [](void* self) { delete static_cast<Tiled*>(self); };
  described.self = tiled.release();

  const ferry_source* source = nullptr;
  check(catalog.host()->source_tiled(catalog.handle(), &described, &source));
  return {catalog.host(), source};
}

/// A tensor of F64, F32, F16 or BF16, read as F32 from any thread.
class Floats {
 public:
  Floats(const CheckpointView& checkpoint, std::size_t index)
      : source_(checkpoint.float_source(index, dtype::f32).first) {}
  /// From a source that holds F32.
  explicit Floats(const Source& source) : source_(source) {}

  const Source& source() const { return source_; }
  std::uint64_t count() const { return source_.size() / sizeof(float); }

  /// Fills `values`, starting at element `first`, and returns them.
  std::span<float> read(std::uint64_t first, std::span<float> values) const {
    source_.read(first * sizeof(float), values.data(), values.size_bytes());
    return values;
  }

 private:
  Source source_;
};

}  // namespace ferry
