// Reads do not end where tiles do:
//
//   tiles   |     0     |     1     |     2     |     3   |
//   a read        [=============================]
//
// Tile 1 is computed straight into the reader's buffer. Tiles 0 and 2 are cut, so they go through the context's cache,
// where the neighbouring reads find them, and leave it when all their bytes have been served.
#include "fill/tiled_source.hpp"

#include <numeric>

#include "common/finite.hpp"
#include "context/context.hpp"
#include "fill/measuring.hpp"
#include "io/plain_sources.hpp"

namespace ferry::core {
namespace {

// A tile of up to this size costs less to compute twice than to cache.
constexpr std::uint64_t largest_uncached_tile = 4 << 10;

class TiledSource final : public FunctionSource {
 public:
  TiledSource(Arena& arena, const ferry_tiled& tiled, std::shared_ptr<void> self, std::vector<const Source*> inputs)
      : FunctionSource(
            arena, byte_size(from_c(tiled.dtype), Shape{tiled.element_count}),
            [this](std::uint64_t offset, Bytes out) { serve(offset, out); }, std::move(inputs)),
        tiled_(tiled),
        self_(std::move(self)),
        budget_(arena.context().budget),
        cache_(arena.context().tile_cache),
        tile_bytes_(byte_size(from_c(tiled.dtype), Shape{tiled.tile_elements})),
        measuring_(tiled_) {}
  ~TiledSource() override { cache_.drop_all_of(this); }

  bool try_read_as_bf16(std::uint64_t offset, Bytes buffer) const override {
    constexpr std::size_t width = sizeof(std::uint16_t);
    const bool is_aligned = offset % sizeof(float) == 0 && reinterpret_cast<std::uintptr_t>(buffer.data()) % width == 0;
    if (tiled_.compute_bf16 == nullptr || !is_aligned) return false;
    require(offset, 2 * buffer.size(), "a read");
    {
      const DeferredChecks::Suspended keeps_what_it_finds;
      measuring_.finish();
    }
    // The inputs get the room of the block of F32 that is not needed, and some of a tile's, and are read in fewer
    // calls.
    const std::uint64_t room =
        budget_.block_bytes + std::min<std::uint64_t>(3 * budget_.block_bytes, budget_.tile_bytes);
    const std::size_t most = std::max<std::uint64_t>(room / std::max<std::uint64_t>(width, tiled_.scratch_bytes), 1);
    Scratch scratch;
    for (std::uint64_t first = offset / sizeof(float); !buffer.empty(); first += most) {
      const std::size_t count = std::min(buffer.size() / width, most);
      const Bytes out = buffer.first(count * width);
      const Bytes work = scratch.get(count * tiled_.scratch_bytes);
      const ferry_tile tile{sizeof(ferry_tile), 0, first, count, out.data(), out.size(), work.data(), work.size()};
      int all_finite = 0;
      check(tiled_.compute_bf16(tiled_.self, &tile, &all_finite));
      // What becomes of a NaN, and of a value that is too large, is for the cast to decide.
      if (all_finite == 0 && count_not_finite(dtype::bf16, out) > 0) return false;
      buffer = buffer.subspan(out.size());
    }
    return true;
  }

 private:
  bool is_reread() const { return (tiled_.flags & FERRY_TILED_REREAD) != 0; }
  std::uint64_t size_of_tile(std::uint64_t index) const { return std::min(tile_bytes_, size() - index * tile_bytes_); }

  void serve(std::uint64_t offset, Bytes out) const {
    measuring_.finish();
    Scratch scratch;
    while (!out.empty()) {
      const std::uint64_t index = offset / tile_bytes_;
      const std::uint64_t inside = offset % tile_bytes_;
      std::size_t count = inside == 0 && !is_reread() ? bytes_of_whole_tiles(offset, out.size()) : 0;
      if (count > 0) {
        compute_into(offset, out.first(count), scratch);
      } else {
        count = std::min<std::uint64_t>(out.size(), size_of_tile(index) - inside);
        serve_part_of_tile(index, inside, out.first(count), scratch);
      }
      offset += count;
      out = out.subspan(count);
    }
  }

  /// How much of a read that starts on a tile can be computed in one call: about a block, so that it stays in the
  /// processor's cache. Larger tiles always go through the tile cache, since another thread may work ahead on them.
  std::size_t bytes_of_whole_tiles(std::uint64_t offset, std::size_t wanted) const {
    if (tile_bytes_ > budget_.block_bytes) return 0;
    const std::uint64_t most_tiles = budget_.block_bytes / std::max(tile_bytes_, tiled_.scratch_bytes);
    const std::uint64_t count = std::min(wanted, std::max<std::uint64_t>(most_tiles, 1) * tile_bytes_);
    return offset + count == size() ? count : count - count % tile_bytes_;
  }

  void compute_into(std::uint64_t offset, Bytes out, Scratch& scratch) const {
    const std::size_t alignment = std::gcd(std::size_t{tiled_.dtype.block_bytes}, alignof(double));
    if (reinterpret_cast<std::uintptr_t>(out.data()) % alignment != 0) {
      Scratch aligned;
      compute_into(offset, aligned.get(out.size()), scratch);
      std::memcpy(out.data(), aligned.get(out.size()).data(), out.size());
      return;
    }
    const ferry_dtype& type = tiled_.dtype;
    const Bytes work = scratch.get(((out.size() - 1) / tile_bytes_ + 1) * tiled_.scratch_bytes);
    const ferry_tile tile{sizeof(ferry_tile),
                          0,
                          offset / type.block_bytes * type.block_elements,
                          out.size() / type.block_bytes * type.block_elements,
                          out.data(),
                          out.size(),
                          work.data(),
                          work.size()};
    check(tiled_.compute(tiled_.self, &tile));
  }

  void serve_part_of_tile(std::uint64_t index, std::uint64_t inside, Bytes out, Scratch& scratch) const {
    if (tile_bytes_ <= largest_uncached_tile && !is_reread()) {
      Scratch own;
      const Bytes tile = own.get(size_of_tile(index));
      compute_into(index * tile_bytes_, tile, scratch);
      std::memcpy(out.data(), tile.data() + inside, out.size());
      return;
    }
    const auto tile = cache_.find_or_make({this, index}, size_of_tile(index)).tile;
    if (!tile->is_filled) {
      std::unique_lock lock{tile->filling, std::try_to_lock};
      if (!lock) {
        work_ahead_of(index, scratch);
        lock.lock();
      }
      fill(index, tile, scratch);
    }
    std::memcpy(out.data(), tile->bytes.get() + inside, out.size());
    if (is_reread()) return;
    const std::uint64_t served = tile->served_bytes += out.size();
    if (served >= tile->size) cache_.drop({this, index});
  }

  /// With the tile's lock held. After a failure the tile is still to be filled.
  void fill(std::uint64_t index, const std::shared_ptr<TileCache::Tile>& tile, Scratch& scratch) const {
    if (tile->is_filled) return;
    compute_into(index * tile_bytes_, {tile->bytes.get(), tile->size}, scratch);
    cache_.keep({this, index}, tile);
    tile->is_filled = true;
  }

  /// Threads read neighbouring blocks, so with tiles larger than a block all but one would wait for the same tile.
  void work_ahead_of(std::uint64_t busy, Scratch& scratch) const {
    if (tile_bytes_ <= budget_.block_bytes) return;
    const std::uint64_t last = std::min(busy + budget_.threads - 1, (size() - 1) / tile_bytes_);
    for (std::uint64_t index = busy + 1; index <= last; ++index) {
      const TileCache::Found found = cache_.find_or_make({this, index}, size_of_tile(index));
      if (!found.is_new) continue;
      const std::lock_guard lock{found.tile->filling};
      // A failure is for the read that needs this tile, which will meet it again.
      return ferry_error_release(guard([&] { fill(index, found.tile, scratch); }));
    }
  }

  ferry_tiled tiled_;  // Its name and inputs are not used, and no longer valid.
  std::shared_ptr<void> self_;
  const Budget& budget_;
  TileCache& cache_;
  std::uint64_t tile_bytes_;
  mutable Measuring measuring_;
};

}  // namespace

std::unique_ptr<Source> make_tiled_source(Arena& arena, const ferry_tiled& tiled, std::shared_ptr<void> self,
                                          std::vector<const Source*> inputs) {
  const auto require = [](bool holds, std::string_view what) {
    if (!holds) throw Error(Errc::invalid_argument, concat("a tiled source needs ", what));
  };
  require(tiled.compute != nullptr, "a compute function");
  require(tiled.tile_elements > 0 && tiled.tile_elements % tiled.dtype.block_elements == 0, "tiles of whole blocks");
  require(
      tiled.pass_count == 0 || (tiled.measure != nullptr && tiled.combine != nullptr && tiled.pass_tile_elements > 0),
      "measure and combine functions, and a tile size, for its passes");
  require(tiled.compute_bf16 == nullptr || (from_c(tiled.dtype) == dtype::f32 && tiled.tile_elements == 1),
          "tiles of one F32 value, if it can round them itself");
  return std::make_unique<TiledSource>(arena, tiled, std::move(self), std::move(inputs));
}

}  // namespace ferry::core
