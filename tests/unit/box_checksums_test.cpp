// Boxes are verified: each checksummed range once, when it is first touched.
#include <atomic>
#include <thread>

#include "support/boxes.hpp"

namespace ferry::test {
namespace {

const Shape shape{256, 8192};
const Box corner{{1, 0}, {1, 8}};

/// A file of the tensors "w" and "other", which counts the bytes that are read from it.
struct CountedFile {
  CountedFile(const Context& context, const SaveOptions& options) {
    Checkpoint checkpoint = context.create();
    checkpoint.add_tensor({"w", dtype::u8, shape}, values.data());
    checkpoint.add_tensor({"other", dtype::u8, Shape{3}}, "abc");
    bytes = checkpoint.save_to_memory(options).text();
  }

  Checkpoint open(const Context& context, const OpenOptions& options = {}) {
    const auto read_at = [this](std::uint64_t offset, std::span<std::byte> buffer) {
      bytes_read += buffer.size();
      std::memcpy(buffer.data(), &bytes[offset], buffer.size());
    };
    Checkpoint checkpoint = context.open_stream({.read_at = read_at, .size = bytes.size()}, options);
    bytes_read = 0;
    return checkpoint;
  }

  /// Outside the corner. Doing it again undoes it.
  void flip_a_bit() { bytes[bytes.find(values.substr(0, 32)) + 100] ^= 1; }

  std::string values = random_bytes(element_count(shape), 1);
  std::string bytes;
  std::atomic<std::uint64_t> bytes_read = 0;
};

std::vector<SaveOptions> checksummed_formats() {
  return {{.format = "pt"},
          {.format = "npz"},
          {.format = "mega"},
          {.format = "mega", .settings = {{"checksum", "sha256"}}}};
}

TEST_CASE("box checksums: the first box pays for its range and later ones for themselves") {
  const Ferry ferry;
  for (const SaveOptions& options : checksummed_formats()) {
    CAPTURE(options.format);
    CountedFile file{ferry, options};
    const Checkpoint checkpoint = file.open(ferry);
    CHECK(load_box(checkpoint, 0, corner).text() == file.values.substr(8192, 8));
    CHECK(file.bytes_read.exchange(0) >= file.values.size());
    const Box columns{{0, 100}, {256, 1000}};
    CHECK((load_box(checkpoint, 0, columns).text() == naive_box(file.values, shape, 1, columns)));
    CHECK(file.bytes_read == element_count(columns.extent));
  }
}

TEST_CASE("box checksums: a damaged range fails from then on and its neighbour does not") {
  const Ferry ferry;
  for (const SaveOptions& options : checksummed_formats()) {
    CAPTURE(options.format);
    CountedFile file{ferry, options};
    file.flip_a_bit();
    CHECK(load_box(file.open(ferry, {.verify = false}), 0, corner).text() == file.values.substr(8192, 8));
    CHECK(file.bytes_read == 8);

    const Checkpoint checkpoint = file.open(ferry);
    CHECK(failure_of([&] { load_box(checkpoint, 0, corner); }).code() == Errc::checksum);
    CHECK(load_box(checkpoint, 1, {{1}, {2}}).text() == "bc");
    file.flip_a_bit();
    file.bytes_read = 0;
    std::array<std::byte, 8> buffer{};
    CHECK_CONTAINS(failure_of([&] { read_boxes(checkpoint, {{0, corner, buffer}}); }).message(), "an earlier read");
    CHECK(failure_of([&] { checkpoint.load(0); }).code() == Errc::checksum);
    CHECK(file.bytes_read == 0);
  }
}

TEST_CASE("box checksums: mapped and cast boxes are verified too") {
  const Ferry ferry;
  const TempDir dir;
  const std::string sound = read_file(fixture("small.safetensors"));
  const std::string saved{ferry.open_memory(as_span(sound)).save_to_memory({.format = "pt"}).text()};
  const std::string damaged = replaced(saved, bytes_of<float>({4, 5}), bytes_of<float>({5, 4}));
  const std::vector<std::function<void(const Checkpoint&, const Box&)>> readers{
      [](const Checkpoint& checkpoint, const Box& box) {
        load_box(checkpoint, *checkpoint.find("a"), box, {.mapping = Mapping::copy_on_write});
      },
      [](const Checkpoint& checkpoint, const Box& box) {
        const Checkpoint cast = edit(checkpoint, {.dtype = "f16"});
        load_box(cast, *cast.find("a"), box);
      }};
  for (const auto& read : readers) {
    const Box first{{0, 0}, {1, 1}};
    read(ferry.open(dir.write("sound.pt", saved)), first);
    CHECK(failure_of([&] { read(ferry.open(dir.write("damaged.pt", damaged)), first); }).code() == Errc::checksum);
  }
}

TEST_CASE("box checksums: threads that touch one range together verify it once") {
  const Ferry ferry;
  for (const SaveOptions& options : checksummed_formats()) {
    CountedFile file{ferry, options};
    const Checkpoint checkpoint = file.open(ferry);
    std::array<std::string, 8> rows;
    {
      std::vector<std::jthread> threads;
      threads.reserve(rows.size());
      for (std::uint64_t row = 0; row < rows.size(); ++row)
        threads.emplace_back([&, row] { rows.at(row) = load_box(checkpoint, 0, {{row, 0}, {1, 8}}).text(); });
    }
    for (std::size_t row = 0; row < rows.size(); ++row) CHECK(rows.at(row) == file.values.substr(row * 8192, 8));
    CHECK(file.bytes_read < file.values.size() + 1000);
  }
}

TEST_CASE("box checksums: a progress callback can read the range that is being verified, or cancel") {
  const Ferry ferry{1};
  CountedFile file{ferry, {.format = "pt"}};
  const Checkpoint checkpoint = file.open(ferry);
  std::array<std::byte, 8> buffer{};
  const auto cancel = [](std::uint64_t /*done*/, std::uint64_t /*total*/) { return false; };
  CHECK(failure_of([&] {
          read_boxes(checkpoint, {{0, corner, buffer}}, {.on_progress = cancel});
        }).code() == Errc::cancelled);
  std::string inner;
  const auto read_again = [&](std::uint64_t /*done*/, std::uint64_t /*total*/) {
    inner = load_box(checkpoint, 0, corner).text();
    return true;
  };
  read_boxes(checkpoint, {{0, corner, buffer}}, {.on_progress = read_again});
  CHECK(inner == file.values.substr(8192, 8));
}

}  // namespace
}  // namespace ferry::test
