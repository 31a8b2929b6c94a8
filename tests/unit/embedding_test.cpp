// Memory, streams, locations and mappings, through the C++ embedding API.
#include <dlfcn.h>

#include <thread>

#include "support/library.hpp"

namespace ferry::test {
namespace {

using Floats = std::vector<float>;

/// Memory that only it can read: every byte is inverted.
class Vault final : public Location {
 public:
  std::string tag(const void* data) const override { return data == held.data() ? "vault:0" : ""; }
  void read(const void* /*data*/, std::uint64_t offset, std::span<std::byte> buffer) const override {
    for (std::byte& byte : buffer) byte = ~std::byte(held[offset++]);
  }
  std::optional<Memory> restore(std::string_view tag, const Source& bytes) const override {
    if (!tag.starts_with("vault")) return std::nullopt;
    const auto copy = std::make_shared<std::string>(bytes.read_all());
    for (char& byte : *copy) byte = char(~byte);
    return Memory{copy->data(), copy};
  }

  const std::string held = "\xfe\xfd";
};

std::string text_of(const Buffer& buffer) { return {static_cast<const char*>(buffer.data()), buffer.size()}; }

Buffer tagged_file(const Context& context) {
  const Floats values{1, 2, 3};
  Checkpoint checkpoint = context.create();
  checkpoint.add_tensor({"a", dtype::f32, Shape{1}, "cuda:0"}, &values[0]);
  checkpoint.add_tensor({"b", dtype::f32, Shape{1}, "cuda:1"}, &values[1]);
  checkpoint.add_tensor({"c", dtype::f32, Shape{1}}, &values[2]);
  return checkpoint.save_to_memory({.format = "pt"});
}

std::string tags_of(const Checkpoint& checkpoint) {
  std::string tags;
  for (std::size_t index = 0; index < checkpoint.size(); ++index)
    tags += concat(checkpoint.tensor(index).location, ' ');
  return tags;
}

TEST_CASE("memory and both kinds of stream give what the file does") {
  const Ferry ferry;
  const std::string file = read_file(fixture("checkpoint.pt"));
  const Checkpoint expected = ferry.open(fixture("checkpoint.pt"));
  check_same_tensors(ferry.open_memory(as_span(file)), expected);

  const auto read_at = [&](std::uint64_t offset, std::span<std::byte> buffer) {
    std::memcpy(buffer.data(), &file[offset], buffer.size());
  };
  check_same_tensors(ferry.open_stream({.read_at = read_at, .size = file.size()}), expected);

  std::size_t position = 0;
  const auto read_crumbs = [&](std::span<std::byte> buffer) {
    const std::size_t count = file.copy(reinterpret_cast<char*>(buffer.data()), 7, position);
    position += count;
    return count;
  };
  check_same_tensors(ferry.open_stream({.read = read_crumbs}), expected);

  const auto fail = [](std::span<std::byte>) -> std::size_t { throw Error(Errc::io, "the line dropped"); };
  CHECK(failure_of([&] { ferry.open_stream({.read = fail}); }).message() == "cannot open the stream: the line dropped");
}

TEST_CASE("a file and memory and a stream get the same bytes") {
  const Ferry ferry;
  const TempDir dir;
  const Checkpoint checkpoint = ferry.open(fixture("checkpoint.pt"));
  for (const char* format : {"safetensors", "pt", "torch-stream"}) {
    checkpoint.save(dir / "out.bin", {.format = format, .force = true});
    std::string streamed;
    checkpoint.save_to_stream(
        [&](std::span<const std::byte> bytes) {
          streamed.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
        },
        {.format = format});
    CHECK((streamed == read_file(dir / "out.bin")));
    CHECK((streamed == text_of(checkpoint.save_to_memory({.format = format}))));
  }
  CHECK_CONTAINS(failure_of([&] { checkpoint.save_to_memory({}); }).hint(), "name the format");
  CHECK_CONTAINS(failure_of([&] { checkpoint.save_to_memory({.format = "pt", .max_shard_bytes = 1}); }).message(),
                 "shards need a folder");
}

TEST_CASE("progress reaches the total and cancelling leaves nothing") {
  const Ferry ferry;
  const TempDir dir;
  const Checkpoint checkpoint = ferry.open(fixture("checkpoint.pt"));
  std::pair<std::uint64_t, std::uint64_t> last;
  const auto remember = [&](std::uint64_t done, std::uint64_t total) {
    last = {done, total};
    return true;
  };
  const ferry_save_result result = checkpoint.save(dir / "kept.safetensors", {.on_progress = remember});
  CHECK(last == std::pair{result.byte_count, result.byte_count});
  const auto stop_at_the_end = [](std::uint64_t done, std::uint64_t total) { return done < total; };
  CHECK(failure_of([&] { checkpoint.save(dir / "new/deep/", {.on_progress = stop_at_the_end}); }).code() ==
        Errc::cancelled);
  CHECK(dir.names() == Names{"kept.safetensors"});
}

TEST_CASE("a source that changes during a conversion is an error") {
  const Ferry ferry;
  const TempDir dir;
  const std::string file = read_file(fixture("small.safetensors"));
  for (const std::string& changed : {file.substr(0, file.size() - 9), file + "more"}) {
    const Checkpoint checkpoint = ferry.open(dir.write("in.safetensors", file));
    dir.write("in.safetensors", changed);
    CHECK_CONTAINS(failure_of([&] { checkpoint.save(dir / "out.pt"); }).hint(), "whatever is writing it");
    CHECK(dir.names() == Names{"in.safetensors"});
  }
}

TEST_CASE("tensors can be loaded from many threads and outlive their context") {
  std::vector<std::optional<Buffer>> buffers(8);
  {
    const Checkpoint checkpoint = Ferry{}.open(fixture("views_deflated.pt"));
    std::vector<std::jthread> threads;
    threads.reserve(buffers.size());
    for (std::size_t index = 0; index < buffers.size(); ++index)
      threads.emplace_back([&, index] { buffers[index] = checkpoint.load(2 + index % 2); });
  }
  for (std::size_t index = 0; index < buffers.size(); ++index) {
    CHECK(text_of(*buffers[index]) == bytes_of(index % 2 == 0 ? Floats{5, 6, 9, 10} : Floats{0, 1, 0, 1}));
  }
}

TEST_CASE("location tags survive between formats that store them and can be mapped") {
  const Ferry ferry;
  const Buffer file = tagged_file(ferry);
  const Buffer stream = ferry.open_memory(file.bytes()).save_to_memory({.format = "torch-stream"});
  Checkpoint checkpoint = ferry.open_memory(stream.bytes());
  CHECK(tags_of(checkpoint) == "cuda:0 cuda:1 cpu ");
  checkpoint.save_to_memory({.format = "safetensors"});
  CHECK_CONTAINS(ferry.notices(), "dropped the tags 'cuda:0', 'cuda:1'");

  checkpoint.map_locations(std::map<std::string, std::string>{{"cuda:1", "cuda:0"}, {"cuda:0", "meta"}});
  CHECK(tags_of(checkpoint) == "meta cuda:0 cpu ");
  CHECK(checkpoint.load(0).data() == nullptr);
  checkpoint.map_locations([](const TensorInfo& tensor) { return concat("tpu:", tensor.name); });
  CHECK_CONTAINS(failure_of([&] { checkpoint.load(1); }).message(),
                 "saved from 'tpu:b', which no location plugin restores");
  checkpoint.map_locations("cpu");
  CHECK(text_of(checkpoint.load(1)) == bytes_of<float>({2}));
}

TEST_CASE("a location plugin tags and reads and restores its own memory") {
  Ferry ferry;
  const auto vault = std::make_shared<Vault>();
  Plugin plugin;
  plugin.add_location({.name = "vault"}, vault);
  ferry.add_plugin(std::move(plugin));

  const std::string plain = "xy";
  Checkpoint checkpoint = ferry.create();
  checkpoint.add_tensor({"secret", dtype::u8, Shape{2}}, vault->held.data());
  checkpoint.add_tensor({"plain", dtype::u8, Shape{2}}, plain.data());
  checkpoint.add_tensor({"again", dtype::u8, Shape{2}}, plain.data());
  const Buffer file = checkpoint.save_to_memory({.format = "pt"});
  const Checkpoint back = ferry.open_memory(file.bytes());
  CHECK(tags_of(back) == "vault:0 cpu cpu ");
  CHECK(back.tensor(2).tied_to == 1);
  CHECK(read_bytes(back, "secret") == "\1\2");
  CHECK(text_of(back.load(0)) == vault->held);

  checkpoint.add_tensor({"shape only", dtype::u8, Shape{2}}, nullptr);
  CHECK(checkpoint.tensor(3).location == "meta");
}

TEST_CASE("the cuda plugin is loaded on first use and restores a tensor or says that there is no GPU") {
  const std::string plugin = built("lib/ferry/plugins/cuda.so");
  const Ferry ferry;
  const Buffer file = tagged_file(ferry);
  const Checkpoint checkpoint = ferry.open_memory(file.bytes());
  checkpoint.load(2);
  CHECK(::dlopen(plugin.c_str(), RTLD_NOW | RTLD_NOLOAD) == nullptr);
  try {
    const Buffer on_device = checkpoint.load(0);
    Checkpoint again = ferry.create();
    again.add_tensor({"a", dtype::f32, Shape{1}}, on_device.data());
    CHECK(tags_of(again) == "cuda:0 ");
    CHECK(read_as<float>(again, "a") == Floats{1});
  } catch (const Error& error) {
    CHECK_CONTAINS(error.message(),
                   std::filesystem::exists(plugin) ? "'cuda:0': no GPU is available" : "no location plugin restores");
    CHECK_CONTAINS(error.hint(), "'cpu'");
  }
}

TEST_CASE("writes to a mapped tensor reach the file only if the mapping is shared") {
  const Ferry ferry;
  const TempDir dir;
  const std::string path = dir.write("in.safetensors", read_file(fixture("small.safetensors")));
  for (const std::string mapping : {"off", "private", "shared"}) {
    const Checkpoint checkpoint = ferry.open(path, {.settings = {{"mmap", mapping}}});
    check_same_tensors(checkpoint, ferry.open(fixture("small.safetensors")));
    const Buffer buffer = checkpoint.load(*checkpoint.find("a"));
    CHECK(text_of(buffer) == bytes_of<float>({0, 1, 2, 3, 4, 5}));
    *static_cast<float*>(buffer.data()) = 9;
    CHECK(read_as<float>(ferry.open(path), "a").front() == (mapping == "shared" ? 9 : 0));
  }
  const std::string views = dir.write("views.pt", read_file(fixture("views.pt")));
  CHECK(text_of(ferry.open(views, {.settings = {{"mmap", "private"}}}).load(2)) == bytes_of<float>({5, 6, 9, 10}));
  CHECK_CONTAINS(failure_of([&] {
                   ferry.open(views, {.settings = {{"mmap", "shared"}}}).load(2);
                 }).message(),
                 "cannot be mapped shared");
}

TEST_CASE("skip-data reads no tensor and writes a skeleton of full size") {
  const Ferry ferry;
  const Settings skip{{"skip-data", "true"}};
  const std::string data = bytes_of<float>({0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11});
  const std::string damaged = replaced(read_file(fixture("checkpoint.pt")), data, std::string(data.size(), 'x'));
  const Checkpoint shapes = ferry.open_memory(as_span(damaged), {.settings = skip});
  CHECK(read_as<float>(shapes, "model.head.weight") == Floats(12));
  CHECK(tensor_named(shapes, "model.head.weight").tied_to == 0);

  const Buffer skeleton = ferry.open_memory(as_span(damaged)).save_to_memory({.format = "pt", .settings = skip});
  CHECK(skeleton.size() == ferry.open(fixture("checkpoint.pt")).save_to_memory({.format = "pt"}).size());
  check_same_tensors(ferry.open_memory(skeleton.bytes()), shapes);
  const Buffer from_meta = ferry.open(fixture("meta.pt")).save_to_memory({.format = "pt", .settings = skip});
  CHECK(read_as<float>(ferry.open_memory(from_meta.bytes()), "lazy") == Floats(15));
}

TEST_CASE("limits and plugins belong to one context") {
  Ferry limited;
  limited.set_limit("tensors", 2);
  CHECK(failure_of([&] { limited.open(fixture("small.safetensors")); }).code() == Errc::limit);
  CHECK(Ferry{}.open(fixture("small.safetensors")).size() == 3);
  const Context bare{{.default_plugins = false}};
  CHECK(failure_of([&] { bare.open(fixture("small.safetensors")); }).code() == Errc::unknown_format);
}

/// Each tensor in a part of its own, last first; or, if `forgets`, only the first.
class Backwards final : public Planner {
 public:
  explicit Backwards(bool forgets) : forgets_(forgets) {}
  void plan(Plan& plan) const override {
    const std::size_t count = forgets_ ? 1 : plan.checkpoint().size();
    for (std::size_t index = 0; index < count; ++index) plan.assign(index, count - 1 - index);
  }

 private:
  bool forgets_;
};

TEST_CASE("a planner overrides the built-in one by priority and is checked") {
  const TempDir dir;
  for (const bool forgets : {true, false}) {
    Ferry ferry;
    Plugin plugin;
    plugin.add_planner({.name = "backwards"}, std::make_shared<Backwards>(forgets));
    ferry.add_plugin(std::move(plugin));
    const Checkpoint checkpoint = ferry.open(fixture("small.safetensors"));
    if (forgets) {
      CHECK_CONTAINS(failure_of([&] { checkpoint.save(dir / "out"); }).message(),
                     "planner 'backwards': it left out tensor");
      continue;
    }
    checkpoint.save(dir / "out");
    check_same_tensors(ferry.open(dir / "out"), checkpoint);
    CHECK(names_of(ferry.open(dir / "out/model-00003-of-00003.safetensors")) == Names{names_of(checkpoint).front()});
  }
}

extern "C" int convert_from_c(const char* source, const char* destination, float* second_value);

TEST_CASE("the embedding API works from C and with the structs of an older caller") {
  const TempDir dir;
  float second = 0;
  CHECK(convert_from_c(fixture("views.pt").c_str(), (dir / "out.safetensors").c_str(), &second) == 0);
  CHECK(second == 4);
  CHECK(Ferry{}.open(dir / "out.safetensors").size() == 5);
  CHECK(convert_from_c((dir / "absent.pt").c_str(), (dir / "x.pt").c_str(), &second) == FERRY_ERROR_NOT_FOUND);
}

}  // namespace
}  // namespace ferry::test
