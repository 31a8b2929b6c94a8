// The writer, against a save of the same tensors at once.
#include "ferry/writer.hpp"

#include <sys/stat.h>

#include <numeric>

#include "support/library.hpp"

namespace ferry::test {
namespace {

using Floats = std::vector<float>;

struct Sample {
  std::string name;
  Dtype dtype;
  Shape shape;
  std::string bytes;

  TensorInfo info() const { return {name, dtype, shape, "cpu"}; }
};

Sample counting(const std::string& name, const Shape& shape) {
  Floats values(element_count(shape));
  std::iota(values.begin(), values.end(), float(name.size()));
  for (float& value : values) value /= 64;
  return {name, dtype::f32, shape, bytes_of(values)};
}

std::vector<Sample> samples() {
  return {counting("embed", {300, 500}), {"steps", dtype::i8, {3}, "abc"}, counting("cube", {4, 6, 5}),
          counting("scalar", {}),        counting("empty", {0, 3}),        counting("head.weight", {70, 1000})};
}

Value tree() {
  Value made = Value::dict();
  made.append("embed", Value::tensor("embed"));
  made.append("epoch", Value::integer(3));
  return made;
}

/// The names and bytes of the files in a folder.
std::map<std::string, std::string> files_in(const TempDir& dir) {
  std::map<std::string, std::string> files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator{dir.path()}) {
    if (entry.is_regular_file()) files[entry.path().lexically_relative(dir.path())] = read_file(entry.path());
  }
  return files;
}

/// A box of a sample's values, by indexing.
std::string box_of(const Sample& sample, const Box& box) {
  const Shape strides = dense_strides(sample.shape);
  const Shape steps = dense_strides(box.extent);
  std::string bytes;
  for (std::uint64_t element = 0; element < element_count(box.extent); ++element) {
    std::uint64_t at = 0;
    for (std::size_t axis = 0; axis < strides.size(); ++axis)
      at += (box.origin[axis] + element / steps[axis] % box.extent[axis]) * strides[axis];
    bytes.append(sample.bytes, at * sample.dtype.block_bytes, sample.dtype.block_bytes);
  }
  return bytes;
}

/// Last first, cut along the first and the last axis.
void fill_in_boxes(Writer& writer, const Sample& sample) {
  if (sample.shape.size() < 2 || sample.bytes.empty()) return writer.fill(sample.name, as_span(sample.bytes));
  Box right{Shape(sample.shape.size()), sample.shape};
  Box top = right;
  top.extent.front() = right.origin.front() = 1;
  right.extent.front() -= 1;
  Box left = right;
  left.extent.back() = right.origin.back() = 1;
  right.extent.back() -= 1;
  for (const Box& box : {right, left, top}) writer.fill(sample.name, as_span(box_of(sample, box)), box);
}

enum class Way { append, fill, boxes, mixed };

void write(const Context& context, const std::string& path, const SaveOptions& options, Way way) {
  const std::vector<Sample> all = samples();
  const auto is_appended = [way](std::size_t at) { return way == Way::append || (way == Way::mixed && at % 2 == 0); };
  Writer writer{context, path, options};
  for (std::size_t at = 0; at < all.size(); ++at) {
    if (is_appended(at)) {
      writer.append(all[at].info(), as_span(all[at].bytes));
    } else {
      writer.declare(all[at].info());
    }
  }
  writer.tie("twin", "embed");
  writer.set_metadata("note", Value::string("streamed"));
  writer.set_tree(tree());
  for (std::size_t at = all.size(); at-- > 0;) {
    if (is_appended(at)) continue;
    if (way == Way::boxes) {
      fill_in_boxes(writer, all[at]);
    } else {
      writer.fill(all[at].name, as_span(all[at].bytes));
    }
  }
  CHECK(writer.finish().tensor_count == all.size() + 1);
}

TEST_CASE("each way of writing gives the files of a save at once") {
  const Ferry ferry{2};
  const std::vector<Sample> all = samples();
  Checkpoint whole = ferry.create();
  for (const Sample& sample : all) whole.add_tensor(sample.info(), sample.bytes.data());
  whole.add_tensor({"twin", dtype::f32, all[0].shape}, all[0].bytes.data());
  whole.set_metadata("note", Value::string("streamed"));
  whole.set_tree(tree());
  const std::vector<std::pair<std::string, SaveOptions>> cases{
      {"a.safetensors", {}},
      {"a.pt", {.dtype = "bf16"}},
      {"a.pt", {.format = "torch-stream"}},
      {"a.npz", {}},
      {"a.gguf", {.dtype = "f16", .max_shard_bytes = 200'000}},
      {"a.mega", {}},
      {"a.mega", {.settings = {{"compression", "zstd"}, {"shuffle", "true"}}}},
      {"a/", {.dtype = "bf16", .max_shard_bytes = 200'000}},
      {"a/", {.format = "pt", .max_shard_bytes = 700'000}},
      {"a/", {.format = "dcp"}},
      {"a/", {.format = "dcp", .settings = {{"ranks", "2"}}}},
      {"a/", {.dtype = "f16", .settings = {{"ranks", "3"}}}},
  };
  for (const auto& one : cases) {
    const TempDir expected;
    whole.save(expected / one.first, one.second);
    for (const Way way : {Way::append, Way::fill, Way::boxes, Way::mixed}) {
      CAPTURE(concat(one.first, ' ', one.second.format, ' ', int(way)));
      const TempDir dir;
      write(ferry, dir / one.first, one.second, way);
      CHECK(dir.names() == expected.names());
      CHECK((files_in(dir) == files_in(expected)));
    }
  }
}

TEST_CASE("a writer takes a format that holds one tensor and one that holds none") {
  const Ferry ferry;
  const TempDir dir;
  const Sample sample = counting("tensor", {2, 3});
  Writer single{ferry, dir / "one.npy"};
  single.declare(sample.info());
  fill_in_boxes(single, sample);
  single.finish();
  CHECK(read_bytes(ferry.open(dir / "one.npy"), "tensor") == sample.bytes);
  CHECK(failure_of([&] { Writer{ferry, dir / "one.npy"}; }).code() == Errc::exists);
  Writer{ferry, dir / "none.safetensors"}.finish();
  CHECK(ferry.open(dir / "none.safetensors").size() == 0);
}

TEST_CASE("a tensor that is dequantised on its way out is filled as it is stored") {
  const Ferry ferry;
  const TempDir dir;
  const Checkpoint source = ferry.open(fixture("quantised.gguf"));
  source.save(dir / "whole.safetensors", {.dtype = "f32"});
  Writer writer{ferry, dir / "filled.safetensors", {.dtype = "f32"}};
  writer.inherit(source);
  for (std::size_t index = 0; index < source.size(); ++index) writer.declare(source.tensor(index));
  for (const std::string& name : names_of(source)) writer.fill(name, as_span(read_bytes(source, name)));
  writer.finish();
  CHECK((read_file(dir / "filled.safetensors") == read_file(dir / "whole.safetensors")));
}

/// Writes the first byte of the first tensor, which it reads while it lays out, and then that tensor.
class Peeking final : public TensorWriter {
 public:
  void lay_out(Layout& layout) override {
    auto file = layout.create_file(layout.name());
    file.append(layout.checkpoint().tensor_source(0).read_all().substr(0, 1));
    file.append_tensor(0);
  }
};

TEST_CASE("a layout that depends on the values waits for them") {
  Ferry ferry;
  Plugin plugin;
  plugin.add_format<void, Peeking>({.name = "peeking"}, {.suffixes = ".peek"});
  ferry.add_plugin(std::move(plugin));
  const TempDir dir;
  Writer writer{ferry, dir / "a.peek"};
  writer.declare({"w", dtype::u8, Shape{3}});
  writer.fill("w", as_span("yz"), {{1}, {2}});
  CHECK(failure_of([&] { Writer{ferry, dir / "a.peek"}; }).code() == Errc::exists);
  writer.fill("w", as_span("x"), {{0}, {1}});
  writer.finish();
  CHECK(read_file(dir / "a.peek") == "xxyz");
}

TEST_CASE("a tensor that is not filled exactly once is an error that names the region") {
  const Ferry ferry;
  const TempDir dir;
  Writer writer{ferry, dir / "a.safetensors"};
  writer.declare({"w", dtype::u8, Shape{2, 2}});
  writer.declare({"b", dtype::u8, Shape{1}});
  writer.fill("w", as_span("ab"), {{0, 0}, {1, 2}});
  CHECK_CONTAINS(failure_of([&] { writer.finish(); }).message(),
                 "tensor 'w': the region of shape [1, 2] at [1, 0] was never filled");
  CHECK_CONTAINS(failure_of([&] { writer.fill("w", as_span("abcd")); }).message(), "filled twice");

  SUBCASE("and the writer goes on after a refusal") {
    writer.fill("w", as_span("cd"), {{1, 0}, {1, 2}});
    CHECK_CONTAINS(failure_of([&] { writer.finish(); }).message(), "tensor 'b': it was declared but never filled");
    writer.fill("b", as_span("e"));
    CHECK_CONTAINS(failure_of([&] { writer.fill("b", as_span("f")); }).message(), "filled twice");
    writer.finish();
    CHECK(read_bytes(ferry.open(dir / "a.safetensors"), "w") == "abcd");
    CHECK(read_bytes(ferry.open(dir / "a.safetensors"), "b") == "e");
    CHECK_CONTAINS(failure_of([&] { writer.finish(); }).message(), "is finished");
  }
  SUBCASE("also when an overlap makes up for a hole") {
    writer.fill("w", as_span("xc"), {{0, 0}, {2, 1}});
    writer.fill("b", as_span("e"));
    CHECK_CONTAINS(failure_of([&] { writer.finish(); }).message(), "tensor 'w': the region of");
    CHECK_FALSE(std::filesystem::exists(dir / "a.safetensors"));
  }
}

TEST_CASE("a writer refuses bad arguments by name") {
  const Ferry ferry;
  const TempDir dir;
  Writer writer{ferry, dir / "a.gguf"};
  const Shape blocks{2, 32};
  writer.declare({"q", {"Q8_0", 32, 34}, blocks});
  writer.append({"a", dtype::i8, Shape{1}}, as_span("a"));
  const auto refusal = [](const std::function<void()>& work) { return failure_of(work).message(); };
  CHECK_CONTAINS(refusal([&] { writer.declare({"a", dtype::i8, Shape{1}}); }), "there is a tensor 'a' already");
  CHECK_CONTAINS(refusal([&] {
                   writer.append({"b", dtype::f32, Shape{2}}, as_span("abc"));
                 }),
                 "8 bytes, but the data 3");
  CHECK_CONTAINS(refusal([&] { writer.tie("c", "b"); }), "no tensor 'b'");
  CHECK_CONTAINS(refusal([&] { writer.fill("a", as_span("b")); }), "it was appended");
  CHECK_CONTAINS(refusal([&] { writer.fill("q", as_span("b"), {{0}, {1}}); }), "does not have the rank");
  CHECK_CONTAINS(refusal([&] { writer.fill("q", as_span("b"), {{2, 0}, {1, 32}}); }), "reaches outside");
  CHECK_CONTAINS(refusal([&] { writer.fill("q", as_span("b"), {{0, 0}, {2, 16}}); }), "cuts through Q8_0 blocks");
  CHECK_CONTAINS(refusal([&] { writer.inherit(ferry.create()); }), "must come before");
  const std::string rows = random_bytes(68, 1);
  writer.fill("q", as_span(rows.substr(34)), {{1, 0}, {1, 32}});
  CHECK_CONTAINS(refusal([&] { writer.set_metadata("late", {}); }), "settled the layout");
  writer.fill("q", as_span(rows.substr(0, 34)), {{0, 0}, {1, 32}});
  CHECK(writer.finish().tensor_count == 2);
  CHECK(read_bytes(ferry.open(dir / "a.gguf"), "q") == rows);
}

TEST_CASE("a writer that is abandoned or cancelled or has failed publishes nothing") {
  const Ferry ferry;
  const TempDir dir;
  const Sample sample = counting("w", {8});
  {
    Writer appending{ferry, dir / "new/a/"};
    appending.append(sample.info(), as_span(sample.bytes));
    Writer filling{ferry, dir / "b.pt"};
    filling.declare(sample.info());
    filling.fill("w", as_span(sample.bytes));

    Writer cancelled{ferry, dir / "c.pt", {.on_progress = [](std::uint64_t, std::uint64_t) { return false; }}};
    cancelled.append(sample.info(), as_span(sample.bytes));
    CHECK(failure_of([&] { cancelled.finish(); }).code() == Errc::cancelled);

    Writer overflowing{ferry, dir / "d.pt", {.dtype = "f16"}};
    overflowing.declare({"w", dtype::f32, Shape{1}});
    CHECK(failure_of([&] { overflowing.fill("w", as_span(bytes_of(Floats{1e9F}))); }).code() == Errc::overflow);
    CHECK_CONTAINS(failure_of([&] { overflowing.finish(); }).message(), "has failed earlier");
  }
  CHECK(dir.names() == Names{});
}

TEST_CASE("a destination that is taken or a bad option is refused before any tensor") {
  const Ferry ferry;
  const TempDir dir;
  const Checkpoint old = ferry.open(fixture("small.safetensors"));
  old.save(dir / "one.pt");
  old.save(dir / "shards/", {.max_shard_bytes = 1});
  for (const char* taken : {"one.pt", "shards/"})
    CHECK(failure_of([&] { Writer{ferry, dir / taken}; }).code() == Errc::exists);
  const SaveOptions by_rank{.settings = {{"ranks", "2"}}};
  old.save(dir / "ranks/", by_rank);
  CHECK(failure_of([&] { Writer{ferry, dir / "ranks/", by_rank}; }).code() == Errc::exists);
  CHECK_CONTAINS(failure_of([&] { Writer{ferry, dir / "a.pt", {.dtype = "f17"}}; }).message(), "f17");
  CHECK_CONTAINS(failure_of([&] {
                   Writer{ferry, dir / "a.mega", {.settings = {{"compression", "rar"}}}};
                 }).message(),
                 "rar");
  CHECK_CONTAINS(failure_of([&] { Writer{ferry, dir / "a.pt", {.resume = true}}; }).message(), "resuming");

  Writer replacing{ferry, dir / "shards/", {.force = true}};
  CHECK_CONTAINS(failure_of([&] { Writer{ferry, dir / "shards/", {.force = true}}; }).message(), "is writing to it");
  replacing.append({"w", dtype::u8, Shape{1}}, as_span("w"));
  check_same_tensors(ferry.open(dir / "shards"), old);
  replacing.finish();
  CHECK(dir.names("shards") == Names{"model.safetensors"});
}

TEST_CASE("a writer inherits a model's metadata and companions and refuses at once to replace one") {
  const Ferry ferry;
  const TempDir dir;
  Checkpoint model = ferry.open(fixture("small.safetensors"));
  model.set_metadata("note", Value::string("kept"));
  model.save(dir / "base/");
  dir.write("base/config.json", "{}");
  dir.write("taken/config.json", "[]");

  Writer writer{ferry, dir / "heir/", {.settings = {{"partial", "true"}}}};
  writer.inherit(ferry.open(dir / "base"));
  writer.append({"w", dtype::u8, Shape{1}}, as_span("w"));
  writer.finish();
  CHECK(read_file(dir / "heir/config.json") == "{}");
  CHECK(names_of(ferry.open(dir / "heir")) == Names{"w"});
  CHECK(ferry.open(dir / "heir").metadata().find("note") != nullptr);

  Writer refused{ferry, dir / "taken/"};
  CHECK_CONTAINS(failure_of([&] { refused.inherit(ferry.open(dir / "base")); }).message(),
                 "config.json' already exists");
}

/// Memory that only it can read: every byte is inverted.
class Device final : public Location {
 public:
  std::string tag(const void* data) const override { return data == held.data() ? "device:1" : ""; }
  void read(const void* /*data*/, std::uint64_t offset, std::span<std::byte> buffer) const override {
    for (std::byte& byte : buffer) byte = ~std::byte(held[offset++]);
  }
  std::optional<Memory> restore(std::string_view /*tag*/, const Source& /*bytes*/) const override { return {}; }

  const std::string held = "\xfe\xfd";
};

TEST_CASE("a writer reads a device's memory through its location") {
  Ferry ferry;
  const auto device = std::make_shared<Device>();
  Plugin plugin;
  plugin.add_location({.name = "device"}, device);
  ferry.add_plugin(std::move(plugin));
  const TempDir dir;
  Writer writer{ferry, dir / "a.pt"};
  writer.append({"appended", dtype::u8, Shape{2}}, as_span(device->held));
  writer.declare({"filled", dtype::u8, Shape{2}});
  writer.fill("filled", as_span(device->held));
  writer.finish();
  const Checkpoint written = ferry.open(dir / "a.pt");
  CHECK(read_bytes(written, "appended") == "\1\2");
  CHECK(read_bytes(written, "filled") == "\1\2");
  CHECK(tensor_named(written, "appended").location == "device:1");
}

/// Of the files under a folder that this process has open and that have no name any more.
std::uint64_t nameless_bytes(const TempDir& dir) {
  std::uint64_t bytes = 0;
  for (const auto& entry : std::filesystem::directory_iterator{"/proc/self/fd"}) {
    struct stat status {};
    std::error_code ignored;
    if (std::filesystem::read_symlink(entry, ignored)
            .native()
            .starts_with(std::filesystem::canonical(dir.path()).native()) &&
        ::stat(entry.path().c_str(), &status) == 0 && status.st_nlink == 0)
      bytes += std::uint64_t(status.st_size);
  }
  return bytes;
}

TEST_CASE("declared tensors need no spool and appended ones that are cast give theirs back at the finish") {
  const Ferry ferry;
  const TempDir dir;
  const std::string bytes(16 << 20, 'x');
  const Shape shape{bytes.size()};
  Writer filling{ferry, dir / "filled.pt"};
  filling.declare({"w", dtype::u8, shape});
  filling.fill("w", as_span(bytes));
  CHECK(nameless_bytes(dir) == 0);

  std::vector<std::uint64_t> spool_sizes;
  const auto watch = [&](std::uint64_t /*done*/, std::uint64_t /*total*/) {
    spool_sizes.push_back(nameless_bytes(dir));
    return true;
  };
  Writer appending{ferry, dir / "appended/", {.dtype = "bf16", .max_shard_bytes = 1, .on_progress = watch}};
  for (const char* name : {"a", "b", "c"})
    appending.append({name, dtype::f32, Shape{bytes.size() / 4}}, as_span(bytes));
  appending.finish();
  for (const std::uint64_t shards : {3, 2, 1, 0})
    CHECK(std::count(spool_sizes.begin(), spool_sizes.end(), shards * bytes.size()) > 0);
}

TEST_CASE("appended tensors become shards as they come") {
  const Ferry ferry;
  constexpr std::uint64_t size = 16 << 20;
  const Shape shape{size};
  const std::vector<std::string> values{random_bytes(size, 1), std::string(size, 'b'), std::string(size, 'c')};
  for (const char* format : {"safetensors", "pt", "mega", "gguf"}) {
    CAPTURE(format);
    const TempDir dir;
    std::uint64_t left_for_finish = 0;
    const auto watch = [&](std::uint64_t /*done*/, std::uint64_t total) { return (left_for_finish = total) > 0; };
    const std::string path = dir / (view(format) == "gguf" ? "a.gguf" : "a/");
    Writer writer{ferry, path, {.format = format, .max_shard_bytes = size, .on_progress = watch}};
    for (std::size_t at = 0; at < values.size(); ++at) {
      writer.append({concat('w', at), dtype::i8, shape}, as_span(values[at]));
      CHECK(nameless_bytes(dir) == size);
    }
    writer.finish();
    CHECK(left_for_finish < size + size / 2);
    const Checkpoint written = ferry.open(view(format) == "gguf" ? dir / dir.names().front() : path);
    for (std::size_t at = 0; at < values.size(); ++at) CHECK((read_bytes(written, concat('w', at)) == values[at]));
  }
}

TEST_CASE("a shard that goes on growing is made early only once") {
  const Ferry ferry;
  const TempDir dir;
  const std::string bytes(1 << 20, 'x');
  std::string mapping = R"({"head":"last.safetensors")";
  for (int index = 0; index < 12; ++index) mapping += concat(",\"w", index, R"(":"first.safetensors")");
  const Settings like{{"layout-like", dir.write("mapping.json", mapping + '}')}};
  Writer writer{ferry, dir / "a/", {.max_shard_bytes = 1, .settings = like}};
  writer.append({"head", dtype::u8, Shape{bytes.size()}}, as_span(bytes));
  for (int index = 0; index < 12; ++index)
    writer.append({concat('w', index), dtype::u8, Shape{bytes.size()}}, as_span(bytes));
  CHECK(dir.names(".a.ferry-staging") == Names{"files", "shard-0"});
  writer.finish();
  const Checkpoint written = ferry.open(dir / "a");
  CHECK(written.size() == 13);
  for (const std::string& name : names_of(written)) CHECK((read_bytes(written, name) == bytes));
}

TEST_CASE("shards that were made early give the files of a save whatever comes later") {
  const Ferry ferry{2};
  std::vector<Sample> all;
  for (const char* name : {"a", "bb", "ccc", "dddd", "eeeee"}) all.push_back(counting(name, {300, 500}));
  for (const char* format : {"safetensors", "pt", "mega", "dcp"}) {
    for (const std::string_view later : {"nothing", "tie", "metadata", "fill"}) {
      CAPTURE(concat(format, ' ', later));
      const SaveOptions options{.format = format, .max_shard_bytes = 1'300'000};
      const TempDir expected;
      const TempDir dir;
      Checkpoint whole = ferry.create();
      Writer writer{ferry, dir / "a/", options};
      for (const Sample& sample : all) {
        whole.add_tensor(sample.info(), sample.bytes.data());
        writer.append(sample.info(), as_span(sample.bytes));
      }
      const Sample last = counting("last", {3});
      if (later == "tie") {
        whole.add_tensor({"twin", dtype::f32, all[2].shape}, all[2].bytes.data());
        writer.tie("twin", "ccc");
      } else if (later == "metadata") {
        whole.set_metadata("note", Value::string(std::string(5000, 'n')));
        writer.set_metadata("note", Value::string(std::string(5000, 'n')));
      } else if (later == "fill") {
        whole.add_tensor(last.info(), last.bytes.data());
        writer.declare(last.info());
        writer.fill("last", as_span(last.bytes));
      }
      whole.save(expected / "a/", options);
      writer.finish();
      CHECK(dir.names() == expected.names());
      CHECK((files_in(dir) == files_in(expected)));
    }
  }
}

}  // namespace
}  // namespace ferry::test
