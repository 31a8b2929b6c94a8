// Files from the real torch; tests/fixtures/make_torch.py and make_legacy.py say what they hold.
#include "support/library.hpp"

namespace ferry::test {
namespace {

using namespace std::string_literals;
using Floats = std::vector<float>;

const Names tiny_state{"embed.weight",      "norm.weight",      "norm.bias",
                       "norm.running_mean", "norm.running_var", "norm.num_batches_tracked",
                       "head.weight",       "head.bias"};
const Floats zero_to_eleven{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
const OpenOptions unverified{.verify = false};

TEST_CASE("torch: a training checkpoint as a zip and as a stream") {
  const Ferry ferry;
  for (const char* name : {"checkpoint.pt", "checkpoint_stream.pt"}) {
    const Checkpoint checkpoint = ferry.open(fixture(name));
    CHECK(checkpoint.size() == 10);
    CHECK(read_as<float>(checkpoint, "model.head.weight") == zero_to_eleven);
    CHECK(read_as<float>(checkpoint, "optimizer.state.0.step") == Floats{3});
    CHECK(tensor_named(checkpoint, "model.head.weight").tied_to == checkpoint.find("model.embed.weight"));
    const Value tree = checkpoint.tree();
    CHECK(*tree.find("epoch") == Value::integer(7));
    CHECK(tree.find("seed")->text == "1" + std::string(25, '0'));
    CHECK(*tree.find("blob") == Value::with_text(Value::Kind::bytes, "\0\xff"s));
    CHECK(checkpoint.likely_roots() == Names{"model"});
    CHECK(names_of(ferry.open(fixture(name), {.root = "model"})) == tiny_state);
  }
  CHECK(ferry.notices().empty());
}

TEST_CASE("torch: a root can be deep or one tensor and a wrong one gets a hint") {
  const Ferry ferry;
  const auto open = [&](const char* root) { return ferry.open(fixture("checkpoint.pt"), {.root = root}); };
  CHECK(names_of(open("optimizer.state.0")) == Names{"step", "exp_avg"});
  CHECK(names_of(open("model.head")) == Names{"weight", "bias"});
  CHECK(names_of(open("model.head.bias")) == Names{"tensor"});
  CHECK(failure_of([&] { open("modle"); }).hint() == "did you mean 'model'?");
  CHECK_CONTAINS(failure_of([&] { open("epoch"); }).message(), "no tensors under the root 'epoch'");
}

TEST_CASE("torch: views and arrays from stored and deflated records") {
  const Ferry ferry;
  for (const char* name : {"views.pt", "views_deflated.pt"}) {
    const Buffer converted = ferry.open(fixture(name)).save_to_memory({.format = "safetensors"});
    const Checkpoint checkpoint = ferry.open_memory(converted.bytes());
    CHECK(read_as<float>(checkpoint, "base") == zero_to_eleven);
    CHECK(read_as<float>(checkpoint, "transposed") == Floats{0, 4, 8, 1, 5, 9, 2, 6, 10, 3, 7, 11});
    CHECK(read_as<float>(checkpoint, "window") == Floats{5, 6, 9, 10});
    CHECK(read_as<float>(checkpoint, "expanded") == Floats{0, 1, 0, 1});
    CHECK(read_as<std::int16_t>(checkpoint, "array") == std::vector<std::int16_t>{0, 1, 2, 3, 4, 5});
  }
}

TEST_CASE("torch: a whole module gives its state dict") {
  const Ferry ferry;
  const Checkpoint checkpoint = ferry.open(fixture("module.pt"));
  CHECK(names_of(checkpoint) == tiny_state);
  CHECK(tensor_named(checkpoint, "head.weight").tied_to == 0);
}

TEST_CASE("torch: files from torch 1.1") {
  const Ferry ferry;
  for (const char* name : {"module_1_1.pt", "script_1_1.pt"}) {
    const Checkpoint checkpoint = ferry.open(fixture(name));
    CHECK(names_of(checkpoint) == Names{"steps", "linear.weight", "linear.bias"});
    CHECK(read_as<float>(checkpoint, "linear.weight") == Floats{0, 2, 4, 1, 3, 5});
    CHECK(read_as<std::int64_t>(checkpoint, "steps") == std::vector<std::int64_t>{7});
  }
}

TEST_CASE("torch: a tar with a view of a storage") {
  const Ferry ferry;
  const Checkpoint checkpoint = ferry.open(fixture("legacy.tar"));
  CHECK(checkpoint.format() == "torch-tar");
  CHECK(read_as<float>(checkpoint, "whole") == zero_to_eleven);
  CHECK(shape_of(checkpoint, "part") == Shape{2, 2});
  CHECK(read_as<float>(checkpoint, "part") == Floats{5, 7, 6, 8});
  CHECK_CONTAINS(ferry.refusal(replaced(read_file(fixture("legacy.tar")), "storages", "storagez")),
                 "fails its checksum");
}

TEST_CASE("torch: a Python 2 stream with a view of a storage") {
  const Ferry ferry;
  const Checkpoint checkpoint = ferry.open(fixture("legacy_views.pt"));
  CHECK(read_as<float>(checkpoint, "whole") == zero_to_eleven);
  CHECK(read_as<float>(checkpoint, "part") == Floats{5, 7, 6, 8});
}

TEST_CASE("torch: a sparse tensor comes out dense with a notice") {
  const Ferry ferry;
  CHECK(read_as<float>(ferry.open(fixture("sparse.pt")), "s") == Floats{0, 2, 3, 0});
  CHECK_CONTAINS(ferry.notices(), "sparse tensors come out dense");
  const std::string file = replaced(read_file(fixture("sparse.pt")), bytes_of<std::int64_t>({0, 1, 1, 0}),
                                    bytes_of<std::int64_t>({0, 1, 2, 0}));
  CHECK_CONTAINS(failure_of([&] { read_bytes(ferry.open_memory(as_span(file), unverified), "s"); }).message(),
                 "do not fit its shape");
}

TEST_CASE("torch: a meta tensor is listed and cannot be converted") {
  const Ferry ferry;
  const Checkpoint checkpoint = ferry.open(fixture("meta.pt"));
  CHECK_FALSE(tensor_named(checkpoint, "lazy").has_data);
  CHECK(shape_of(checkpoint, "lazy") == Shape{3, 5});
  CHECK_CONTAINS(failure_of([&] { checkpoint.save_to_memory({.format = "pt"}); }).message(),
                 "tensor 'lazy' is a meta tensor");
}

TEST_CASE("torch: sizes and strides cannot reach outside their storage") {
  const Ferry ferry;
  const std::string file = read_file(fixture("views.pt"));
  const auto with = [&](const std::string& from, const std::string& to) {
    return ferry.refusal(replaced(file, from, to), unverified);
  };
  CHECK_CONTAINS(with("K\3K\4\x86", "K\4K\4\x86"),
                 "shape [4, 4] with strides [4, 1] at offset 0 reaches outside its storage of 12 elements");
  CHECK_CONTAINS(with("K\4K\1\x86", "K\5K\1\x86"), "reaches outside its storage");
  CHECK_CONTAINS(with("QK\5", "QK\7"), "at offset 7 reaches outside");
  CHECK_CONTAINS(with("K\x0ct", "K\x0dt"), "should have 52 bytes, but its record has 48");
}

TEST_CASE("torch: a damaged record fails its CRC unless verifying is off") {
  const Ferry ferry;
  const std::string file =
      replaced(read_file(fixture("views.pt")), bytes_of<float>({10, 11}), bytes_of<float>({10, 12}));
  const Error error = failure_of([&] { read_bytes(ferry.open_memory(as_span(file)), "window"); });
  CHECK(error.code() == Errc::checksum);
  CHECK_CONTAINS(error.message(), "tensor 'window': record 'views/data/0' fails its CRC-32");
  CHECK(read_as<float>(ferry.open_memory(as_span(file), unverified), "base").back() == 12);
  CHECK_CONTAINS(ferry.refusal(replaced(read_file(fixture("views.pt")), "window", "widows")),
                 "'views/data.pkl' fails its CRC-32");
}

/// Either the right tensors or an error.
void check_never_wrong(const Ferry& ferry, const std::string& file, const Buffer& expected) {
  try {
    const Buffer converted = ferry.open_memory(as_span(file)).save_to_memory({.format = "safetensors"});
    CHECK(std::ranges::equal(converted.bytes(), expected.bytes()));
  } catch (const Error& error) {
    CHECK_MESSAGE(error.code() != Errc::internal, error.message());
  }
}

TEST_CASE("torch: no truncation gives wrong tensors") {
  const Ferry ferry{1};
  for (const char* name : {"checkpoint.pt", "checkpoint_stream.pt", "views_deflated.pt", "legacy.tar"}) {
    const std::string file = read_file(fixture(name));
    const Buffer expected = ferry.open(fixture(name)).save_to_memory({.format = "safetensors"});
    for (std::size_t size = 0; size < file.size(); size += 1 + file.size() / 1500) {
      CAPTURE(size);
      check_never_wrong(ferry, file.substr(0, size), expected);
    }
  }
}

TEST_CASE("torch: no flipped bit in a zip gives wrong tensors") {
  const Ferry ferry{1};
  for (const char* name : {"views.pt", "views_deflated.pt"}) {
    const std::string file = read_file(fixture(name));
    const Buffer expected = ferry.open(fixture(name)).save_to_memory({.format = "safetensors"});
    for (std::size_t at = 0; at < file.size(); ++at) {
      CAPTURE(at);
      std::string damaged = file;
      damaged[at] = char(damaged[at] ^ (1 << (at % 8)));
      check_never_wrong(ferry, damaged, expected);
    }
  }
}

TEST_CASE("torch: the byte order option applies only where the file records none") {
  const Ferry ferry;
  const std::vector<std::uint16_t> values{0x0102};
  Checkpoint checkpoint = ferry.create();
  checkpoint.add_tensor({"t", dtype::i16, Shape{1}}, values.data());
  const OpenOptions big{.settings = {{"byteorder", "big"}}};
  const Buffer recorded = checkpoint.save_to_memory({.format = "pt"});
  const Buffer bare = checkpoint.save_to_memory({.format = "pt", .settings = {{"byteorder-record", "false"}}});
  CHECK(read_as<std::uint16_t>(ferry.open_memory(recorded.bytes(), big), "t") == values);
  CHECK(read_as<std::uint16_t>(ferry.open_memory(bare.bytes()), "t") == values);
  CHECK(read_as<std::uint16_t>(ferry.open_memory(bare.bytes(), big), "t").front() == 0x0201);
}

}  // namespace
}  // namespace ferry::test
