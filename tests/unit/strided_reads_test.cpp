// The ways in which strided views are read faster: transposed ones with their checksums, and narrow ones in groups.
#include <atomic>

#include "support/views.hpp"

namespace ferry::test {
namespace {

struct StridedView {
  Shape shape;
  Shape strides;
  std::uint64_t first = 0;  ///< In elements.
};

/// Views of one checksummed storage, which counts how it is read.
class SharedStorage {
 public:
  SharedStorage(const Dtype& type, std::uint64_t count, std::vector<StridedView> views)
      : bytes(random_bytes(count * type.block_bytes, unsigned(count))),
        type_(type),
        views_(std::move(views)),
        crc_(bitwise_crc32(bytes)) {}

  Checkpoint open(Context& context) {
    return open_described(context, bytes, [this](const Source& source, Catalog& catalog) {
      const Source counted = catalog.compute(source.size(), {&source, 1}, std::make_unique<Counting>(*this));
      const Source storage = counted.window(0, source.size(), Checksum::crc32(crc_, "the storage"));
      for (std::size_t index = 0; index < views_.size(); ++index) {
        const StridedView& view = views_[index];
        catalog.add_chunk(catalog.add_tensor({concat('v', index), type_, view.shape, "cpu"}),
                          {storage, view.first * type_.block_bytes, view.strides});
      }
    });
  }

  /// The file that dense copies of the views make, each worked out element by element.
  std::string expected(const SaveOptions& options) const {
    const Ferry plain{1};
    Checkpoint checkpoint = plain.create();
    std::vector<std::string> copies(views_.size());
    for (std::size_t index = 0; index < views_.size(); ++index) {
      const StridedView& view = views_[index];
      for (const std::uint64_t at : offsets_of(view.shape, view.strides, view.first))
        copies[index].append(bytes, at * type_.block_bytes, type_.block_bytes);
      checkpoint.add_tensor({concat('v', index), type_, view.shape, "cpu"}, copies[index].data());
    }
    return saved(checkpoint, options);
  }

  static std::string saved(const Checkpoint& checkpoint, const SaveOptions& options = {.format = "safetensors"}) {
    const Buffer file = checkpoint.save_to_memory(options);
    return {reinterpret_cast<const char*>(file.bytes().data()), file.bytes().size()};
  }

  std::string bytes;
  std::atomic<std::uint64_t> read_count = 0;
  std::atomic<std::uint64_t> bytes_read = 0;
  std::uint64_t fails_after = UINT64_MAX;  ///< So many reads.

 private:
  struct Counting final : ComputedBytes {
    explicit Counting(SharedStorage& counted) : storage(counted) {}
    void read(std::uint64_t offset, std::span<std::byte> buffer) const override {
      if (++storage.read_count > storage.fails_after) throw Error(Errc::io, "the line dropped");
      storage.bytes_read += buffer.size();
      std::memcpy(buffer.data(), &storage.bytes[offset], buffer.size());
    }
    SharedStorage& storage;
  };

  Dtype type_;
  std::vector<StridedView> views_;
  std::uint32_t crc_;
};

std::vector<StridedView> columns_of(std::uint64_t rows, std::uint64_t columns) {
  std::vector<StridedView> views;
  views.reserve(columns);
  for (std::uint64_t column = 0; column < columns; ++column) views.push_back({{rows}, {columns}, column});
  return views;
}

/// Distinct columns and strips of a matrix, some short, stepped or transposed, in any order.
std::vector<StridedView> random_strips(std::uint64_t rows, std::uint64_t columns, std::mt19937& random) {
  std::vector<StridedView> views;
  for (std::uint64_t column = 0; column < columns; column += 1 + random() % (1 + columns / 16)) {
    const std::uint64_t top = random() % 2 == 0 ? 0 : random() % rows;
    const std::uint64_t height = random() % 2 == 0 ? rows - top : 1 + random() % (rows - top);
    const std::uint64_t width = 1 + random() % std::min<std::uint64_t>(columns - column, 9);
    const std::uint64_t first = top * columns + column;
    const std::array<StridedView, 6> kinds{{{{height}, {columns}, first},
                                            {{height, width}, {columns, 1}, first},
                                            {{height, (width + 1) / 2}, {columns, 2}, first},
                                            {{(height + 1) / 2}, {2 * columns}, first},
                                            {{height, 3, width}, {columns, 0, 1}, first},
                                            {{width, height}, {1, columns}, first}}};
    views.push_back(kinds.at(random() % kinds.size()));
  }
  std::shuffle(views.begin(), views.end(), random);
  return views;
}

void check_damage_is_found(SharedStorage& storage, Context& context, std::size_t at) {
  storage.bytes[at] ^= 1;
  CHECK(failure_of([&] { SharedStorage::saved(storage.open(context)); }).code() == Errc::checksum);
  storage.bytes[at] ^= 1;
}

TEST_CASE("strips of one storage give the bytes of their dense copies at any thread count and budget") {
  constexpr std::array types{dtype::u8, dtype::f16, dtype::i32, dtype::c128};
  for (unsigned seed = 0; seed < 80; ++seed) {
    CAPTURE(seed);
    std::mt19937 random{seed};
    const std::uint64_t columns = 2 + random() % (seed % 5 == 0 ? 6 : 700);
    const std::uint64_t rows = 1 + 60'000 / columns;
    SharedStorage storage{types.at(seed % types.size()), rows * columns, random_strips(rows, columns, random)};
    const SaveOptions options{.format = "pt", .dtype = seed % 8 == 1 ? "f32" : ""};
    Ferry ferry{1 + seed % 3, seed % 7 == 0 ? 0 : std::uint64_t{16 << 10} << seed % 7};
    CHECK((SharedStorage::saved(storage.open(ferry), options) == storage.expected(options)));
  }
}

TEST_CASE("the columns of a matrix share their reads, and its checksum still counts") {
  constexpr std::uint64_t side = 600;
  SharedStorage storage{dtype::u32, side * side, columns_of(side, side)};
  Ferry ferry{2};
  CHECK((SharedStorage::saved(storage.open(ferry)) == storage.expected({.format = "safetensors"})));
  CHECK(storage.read_count < 3 * side);
  CHECK(storage.bytes_read < 3 * storage.bytes.size());
  check_damage_is_found(storage, ferry, storage.bytes.size() / 2);
}

TEST_CASE("a transposed tensor that fits in a tile is read once, checksum included") {
  SharedStorage storage{dtype::u32, 500UL * 700, {{{500, 700}, {1, 500}}}};
  Ferry ferry{2};
  CHECK((SharedStorage::saved(storage.open(ferry)) == storage.expected({.format = "safetensors"})));
  CHECK(storage.bytes_read == storage.bytes.size());
}

TEST_CASE("transposed tensors keep their bytes and their checksums however they are tiled") {
  constexpr std::array types{dtype::u8, dtype::f16, dtype::i32, dtype::i64};
  for (unsigned seed = 0; seed < 42; ++seed) {
    CAPTURE(seed);
    std::mt19937 random{seed};
    const std::uint64_t count = 1 + seed % 3;
    // The longest stored rows are read in pieces.
    const std::uint64_t rows = 2 + random() % (seed % 5 < 2 ? 3000 : 200);
    const std::uint64_t columns = 2 + random() % (80'000 / rows);
    const StridedView view{{count, rows, columns}, {rows * columns, 1, rows}};
    SharedStorage storage{types.at(seed % types.size()), count * rows * columns, {view}};
    Ferry ferry{1 + seed % 2, std::uint64_t{32 << 10} << seed % 7};
    CHECK((SharedStorage::saved(storage.open(ferry)) == storage.expected({.format = "safetensors"})));
    check_damage_is_found(storage, ferry, random() % storage.bytes.size());
  }
}

TEST_CASE("an interrupted save of columns resumes to the same bytes") {
  constexpr std::uint64_t side = 400;
  SharedStorage storage{dtype::u32, side * side, columns_of(side, side)};
  const TempDir dir;
  Ferry ferry{1, 256 << 10};
  const SaveOptions options{.max_shard_bytes = 100'000, .resume = true};
  const std::string source = dir.write("in", storage.bytes);
  storage.open(ferry);  // Registers its format, for a source that is a file and so can be resumed.
  const auto open = [&] { return ferry.open(source, {.format = "described"}); };
  open().save(dir / "whole", options);
  storage.fails_after = storage.read_count + storage.read_count / 2;
  CHECK(failure_of([&] { open().save(dir / "out", options); }).code() == Errc::io);
  storage.fails_after = UINT64_MAX;
  open().save(dir / "out", options);
  CHECK_CONTAINS(ferry.notices(), "resumed: ");
  for (const std::string& name : dir.names("whole"))
    CHECK((read_file(dir / ("out/" + name)) == read_file(dir / ("whole/" + name))));
}

}  // namespace
}  // namespace ferry::test
