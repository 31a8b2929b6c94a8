#include <atomic>
#include <numeric>

#include "support/made.hpp"
#include "support/transforms.hpp"

namespace ferry::test {
namespace {

/// What a computation was asked to do, and the faults that it is to have.
struct Log {
  std::atomic<std::uint64_t> computed = 0;
  std::atomic<std::uint64_t> measured = 0;
  std::atomic<bool> saw_cut_tile = false;
  std::atomic<std::uint64_t> failing_tile = UINT64_MAX;
  std::vector<std::uint64_t> combined;
};

/// Element `i` is `i` plus the sum of the tiles' first elements that its passes found.
class Counting final : public Tiled {
 public:
  Counting(const TileSizes& sizes, std::uint64_t count, Log& log) : sizes_(sizes), count_(count), log_(log) {}

  TileSizes sizes() const override { return sizes_; }
  std::vector<Source> inputs() const override { return {}; }

  void compute(const Tile& tile, std::span<std::byte> out, std::span<std::byte> /*scratch*/) const override {
    const std::uint64_t end = tile.first + tile.count;
    if (tile.first % sizes_.tile_elements != 0 || (end % sizes_.tile_elements != 0 && end != count_) ||
        reinterpret_cast<std::uintptr_t>(out.data()) % sizeof(std::uint64_t) != 0)
      log_.saw_cut_tile = true;
    const auto values = ferry::as_span<std::uint64_t>(out);
    std::iota(values.begin(), values.end(), tile.first + sum_);
    log_.computed += tile.count;
  }
  void measure(const Tile& tile, std::span<std::byte> partial, std::span<std::byte> /*scratch*/) const override {
    if (tile.first == log_.failing_tile) throw Error(Errc::io, "a passing fault");
    ++log_.measured;
    ferry::as_span<std::uint64_t>(partial)[0] += tile.first;
  }
  void combine(const Tile& tile, std::span<const std::byte> partial) override {
    log_.combined.push_back(tile.pass * count_ + tile.first);
    sum_ += ferry::as_span<const std::uint64_t>(partial)[0];
  }

 private:
  TileSizes sizes_;
  std::uint64_t count_;
  Log& log_;
  std::uint64_t sum_ = 0;
};

Checkpoint counting(Ferry& ferry, const TileSizes& sizes, std::uint64_t count, Log& log) {
  add_transform(ferry, {.name = "count"}, [=, &log](const TransformInput& /*input*/, Catalog& catalog) {
    const Source values = compute_tiles(catalog, dtype::u64, count, std::make_unique<Counting>(sizes, count, log));
    catalog.add_dense("n", dtype::u64, {count}, values, 0);
  });
  return edit(ferry.create(), {.steps = {{"count"}}});
}

std::vector<std::uint64_t> counted_from(std::uint64_t first, std::size_t count) {
  std::vector<std::uint64_t> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

TEST_CASE("tiled: reads at any offset get whole, aligned tiles") {
  constexpr std::uint64_t count = 100'003;
  const std::string expected = bytes_of(counted_from(0, count));
  for (const std::uint64_t tile : {1, 7, 1000, 40'000, 200'000}) {
    for (const std::uint64_t memory : {16 << 10, 0}) {
      CAPTURE(tile);
      Log log;
      Ferry ferry{4, memory};
      const Checkpoint result = counting(ferry, {.tile_elements = tile}, count, log);
      CHECK(read_bytes(result, "n") == expected);
      for (const std::uint64_t offset : {0, 3, 56, 8001, 799'000})
        CHECK(result.tensor_source(0).read(offset, 1021) == expected.substr(offset, 1021));
      CHECK_FALSE(log.saw_cut_tile);
    }
  }
}

/// Gives 1 as F32 and 2 as BF16, which shows who rounded. Its last value is too large for BF16.
class SelfRounding final : public Tiled {
 public:
  static constexpr std::uint64_t count = 1'000'000;

  std::vector<Source> inputs() const override { return {}; }
  void compute(const Tile& tile, std::span<std::byte> out, std::span<std::byte> /*scratch*/) const override {
    std::ranges::fill(ferry::as_span<float>(out), 1.0F);
    if (tile.first + tile.count == count) ferry::as_span<float>(out).back() = std::numeric_limits<float>::max();
  }
  bool can_compute_bf16() const override { return true; }
  bool compute_bf16(const Tile& tile, std::span<std::byte> out, std::span<std::byte> /*scratch*/) const override {
    std::ranges::fill(ferry::as_span<std::uint16_t>(out), 0x4000);
    if (tile.first + tile.count == count) ferry::as_span<std::uint16_t>(out).back() = 0x7F80;
    return false;
  }
};

TEST_CASE("tiled: a computation rounds to BF16 itself, but the core judges what overflows") {
  Ferry ferry;
  add_transform(ferry, {.name = "round"}, [](const TransformInput& /*input*/, Catalog& catalog) {
    const Source values = compute_tiles(catalog, dtype::f32, SelfRounding::count, std::make_unique<SelfRounding>());
    catalog.add_dense("w", dtype::f32, {SelfRounding::count}, values, 0);
  });
  const auto as = [&ferry](const char* type, OnOverflow on_overflow) {
    return edit(ferry.create(), {.steps = {{"round"}}, .dtype = type, .on_overflow = on_overflow});
  };
  const std::string narrow = read_bytes(as("bf16", OnOverflow::saturate), "w");
  CHECK(load_le<std::uint16_t>(narrow.data()) == 0x4000);
  CHECK(load_le<std::uint16_t>(&narrow[narrow.size() - 2]) == 0x7F7F);
  CHECK(load_le<std::uint16_t>(read_bytes(as("f16", OnOverflow::saturate), "w").data()) == 0x3C00);
  CHECK_THROWS_AS(read_bytes(as("bf16", OnOverflow::error), "w"), Error);
}

TEST_CASE("tiled: a tile that many reads cut through is computed once") {
  Log log;
  Ferry ferry{1, 64 << 10};
  read_bytes(counting(ferry, {.tile_elements = 30'000}, 100'000, log), "n");
  CHECK(log.computed == 100'000);
}

TEST_CASE("tiled: tiles that are read again stay cached, but only within the budget") {
  for (const std::uint64_t memory : {64 << 20, 64 << 10}) {
    Log log;
    Ferry ferry{1, memory};
    const Checkpoint result = counting(ferry, {.tile_elements = 1000, .flags = FERRY_TILED_REREAD}, 100'000, log);
    for (int round = 0; round < 3; ++round) read_bytes(result, "n");
    CHECK(log.computed == (memory > 1 << 20 ? 100'000 : 300'000));
  }
}

TEST_CASE("tiled: threads share each pass, whose results are combined once and in order") {
  constexpr std::uint64_t count = 1'000'000;
  Log log;
  Ferry ferry{8};
  const Checkpoint result =
      counting(ferry, {.pass_count = 2, .pass_tile_elements = 1000, .partial_bytes = 8}, count, log);
  CHECK(log.measured == 0);
  CHECK(read_as<std::uint64_t>(result, "n") == counted_from(2 * 499'500'000, count));
  CHECK(log.measured == 2000);
  std::vector<std::uint64_t> in_order = counted_from(0, 2000);
  for (std::uint64_t& first : in_order) first *= 1000;
  CHECK(log.combined == in_order);
}

TEST_CASE("tiled: a pass that failed or was cancelled goes on with the next read") {
  constexpr std::uint64_t count = 1'000'000;
  Log log;
  log.failing_tile = 700'000;
  Ferry ferry{8};
  const Checkpoint result =
      counting(ferry, {.pass_count = 1, .pass_tile_elements = 1000, .partial_bytes = 8}, count, log);
  CHECK_CONTAINS(failure_of([&] { read_bytes(result, "n"); }).message(), "a passing fault");
  CHECK(log.combined.size() <= 700);
  log.failing_tile = UINT64_MAX;
  const SaveOptions cancelling{.format = "safetensors", .on_progress = [](auto, auto) { return false; }};
  CHECK(failure_of([&] { result.save_to_memory(cancelling); }).code() == Errc::cancelled);
  CHECK(read_as<std::uint64_t>(result, "n") == counted_from(499'500'000, count));
  CHECK(log.combined.size() == 1000);
}

TEST_CASE("tiled: tiles of no elements are refused") {
  Log log;
  Ferry ferry;
  CHECK_CONTAINS(failure_of([&] { counting(ferry, {.tile_elements = 0}, 10, log); }).message(),
                 "tiles of whole blocks");
}

}  // namespace
}  // namespace ferry::test
