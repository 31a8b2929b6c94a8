// Load plans: boxes into the caller's buffers, new ones and mappings.
#include "support/boxes.hpp"

namespace ferry::test {
namespace {

const Shape shape{64, 8192};

struct Saved {
  explicit Saved(const Context& context, const char* format) {
    Checkpoint checkpoint = context.create();
    checkpoint.add_tensor({"w", dtype::u8, shape}, values.data());
    checkpoint.add_tensor({"tied", dtype::u8, shape}, values.data());
    checkpoint.add_tensor({"small", dtype::u8, Shape{3}}, "abc");
    Value options = Value::dict();
    options.append("betas", Value::tuple({Value::real(0.9), Value::real(0.99)}));
    Value tree = Value::dict();
    tree.append("step", Value::integer(7));
    tree.append("options", options);
    checkpoint.set_tree(tree);
    file = checkpoint.save_to_memory({.format = format}).text();
  }

  std::string values = random_bytes(element_count(shape), 1);
  std::string file;
};

TEST_CASE("a box reads only its own bytes") {
  const Ferry ferry;
  const Saved saved{ferry, "safetensors"};
  std::uint64_t bytes_read = 0;
  const auto read_at = [&](std::uint64_t offset, std::span<std::byte> buffer) {
    bytes_read += buffer.size();
    std::memcpy(buffer.data(), &saved.file[offset], buffer.size());
  };
  const Checkpoint checkpoint = ferry.open_stream({.read_at = read_at, .size = saved.file.size()});
  for (const Box& box : {Box{{10, 0}, {3, 8192}}, Box{{0, 100}, {64, 1000}}}) {
    bytes_read = 0;
    CHECK(load_box(checkpoint, 0, box).text() == naive_box(saved.values, shape, 1, box));
    CHECK(bytes_read == element_count(box.extent));
  }
}

TEST_CASE("a box that does not fit is refused before anything is read") {
  const Ferry ferry;
  const Saved saved{ferry, "safetensors"};
  const Checkpoint checkpoint = ferry.open_memory(as_span(saved.file));
  const std::size_t index = *checkpoint.find("w");
  std::string untouched(4, '?');
  const auto refusal = [&](const Box& box) {
    const Error error = failure_of([&] {
      read_boxes(checkpoint, {{index, {{0, 0}, {2, 2}}, writable(untouched)}, {index, box, writable(untouched)}});
    });
    CHECK(error.code() == Errc::invalid_argument);
    return error.message();
  };
  CHECK_CONTAINS(refusal({{63, 0}, {2, 2}}),
                 "tensor 'w': a piece of shape [2, 2] at [63, 0] reaches outside the shape [64, 8192]");
  CHECK_CONTAINS(refusal({{UINT64_MAX, 0}, {2, 2}}), "reaches outside");
  CHECK_CONTAINS(refusal({{0, 0}, {2, 3}}), "has 6 bytes, but the buffer 4");
  CHECK_CONTAINS(refusal({{0}, {4}}), "does not have the rank");
  CHECK(untouched == "????");
}

class Recorder final : public LoadPlanner {
 public:
  void* choose(std::size_t read, std::uint64_t size) override {
    steps += concat("choose ", read, ", ");
    return (buffers[read] = std::string(size, '?')).data();
  }
  void commit(std::size_t read, void* data) override {
    steps += concat("commit ", read, ", ");
    first_bytes += *static_cast<const char*>(data);
  }
  void receive(std::string_view name, const Value& value) override { values.emplace(name, value); }

  std::string steps;
  std::string first_bytes;
  std::map<std::size_t, std::string> buffers;
  std::map<std::string, Value> values;
};

TEST_CASE("a planner chooses buffers in batches and commits them and receives the other values") {
  const Ferry ferry{2, 600 << 10};
  const Saved saved{ferry, "pt"};
  const Checkpoint checkpoint = ferry.open_memory(as_span(saved.file));
  Recorder recorder;
  read_boxes(checkpoint, {{0}, {2}, {1}}, {.planner = &recorder});
  CHECK(recorder.steps == "choose 0, choose 1, commit 0, commit 1, choose 2, commit 2, ");
  CHECK(recorder.first_bytes == concat(saved.values[0], 'a', saved.values[0]));
  CHECK(recorder.buffers[2] == saved.values);
  CHECK(recorder.values ==
        std::map<std::string, Value>{{"step", Value::integer(7)},
                                     {"options.betas", Value::tuple({Value::real(0.9), Value::real(0.99)})}});

  const auto stop = [](std::uint64_t, std::uint64_t) { return false; };
  CHECK(failure_of([&] { read_boxes(checkpoint, {{0}}, {.planner = &recorder, .on_progress = stop}); }).code() ==
        Errc::cancelled);
}

TEST_CASE("a load plan says which files it needs") {
  const Ferry ferry;
  const TempDir dir;
  const Saved saved{ferry, "pt"};
  ferry.open_memory(as_span(saved.file)).save(dir / "ranks", {.settings = {{"ranks", "4"}}});
  const Checkpoint checkpoint = ferry.open(dir / "ranks");
  CHECK(describe_reads(checkpoint, {{*checkpoint.find("w"), {{30, 5}, {4, 1}}}}) ==
        R"({"reads":[)"
        "\n"
        R"({"tensor":"w","origin":[30,5],"extent":[4,1],"bytes":4,"pieces":[)"
        R"({"file":"shard-00002-model-00001-of-00001.safetensors","origin":[30,5],"extent":[2,1]},)"
        R"({"file":"shard-00003-model-00001-of-00001.safetensors","origin":[32,5],"extent":[2,1]}]}]})"
        "\n");
}

TEST_CASE("an eager load shares tied memory and outlives its context") {
  std::string values;
  const std::vector<Buffer> all = [&values] {
    const Ferry ferry;
    const Saved saved{ferry, "pt"};
    values = saved.values;
    return load_all(ferry.open_memory(as_span(saved.file)));
  }();
  REQUIRE(all.size() == 3);
  CHECK(all[0].text() == values);
  CHECK(all[1].data() == all[0].data());
  CHECK(all[2].text() == "abc");
}

TEST_CASE("rows can be mapped and columns cannot") {
  const Ferry ferry;
  const TempDir dir;
  const Saved saved{ferry, "safetensors"};
  const Checkpoint checkpoint = ferry.open(dir.write("m.safetensors", saved.file));
  const std::size_t index = *checkpoint.find("w");
  const Box columns{{0, 1}, {2, 2}};
  CHECK(load_box(checkpoint, index, columns, {.mapping = Mapping::copy_on_write}).text() ==
        naive_box(saved.values, shape, 1, columns));
  CHECK_CONTAINS(failure_of([&] { load_box(checkpoint, index, columns, {.mapping = Mapping::shared}); }).message(),
                 "cannot be mapped shared");
  load_box(checkpoint, index, {{5, 0}, {1, 8192}}, {.mapping = Mapping::shared}).bytes()[1] ^= std::byte{0xFF};
  CHECK(read_bytes(checkpoint, "w")[5 * 8192 + 1] == char(~saved.values[5 * 8192 + 1]));
  CHECK_CONTAINS(failure_of([&] { load_box(checkpoint, index, {}, {.location = "abacus"}); }).message(),
                 "is to go to 'abacus'");
}

}  // namespace
}  // namespace ferry::test
