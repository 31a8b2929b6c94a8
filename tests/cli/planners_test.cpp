// --ranks, --split and --layout-like.
#include "support/command.hpp"
#include "support/library.hpp"

namespace ferry::test {
namespace {

std::string make_model(const TempDir& dir) {
  const Ferry ferry;
  const std::string bytes = random_bytes(1000, 1);
  Checkpoint checkpoint = ferry.create();
  checkpoint.add_tensor({"up.weight", dtype::f32, Shape{7, 4}}, bytes.data());
  checkpoint.add_tensor({"down.weight", dtype::f32, Shape{4, 7}}, bytes.data() + 200);
  checkpoint.add_tensor({"down.bias", dtype::f32, Shape{2}}, bytes.data() + 400);
  checkpoint.add_tensor({"norm", dtype::f32, Shape{9}}, bytes.data() + 500);
  checkpoint.add_tensor({"packed", dtype::f4, Shape{2, 10}}, bytes.data() + 600);
  checkpoint.save(dir / "in.safetensors");
  return dir / "in.safetensors";
}

std::string pieces_of(const Checkpoint& checkpoint, std::string_view name) {
  const std::size_t index = *checkpoint.find(name);
  std::string text;
  for (std::size_t chunk = 0; chunk < checkpoint.tensor(index).chunk_count; ++chunk)
    text += shape_text(checkpoint.chunk(index, chunk).extent);
  return text;
}

TEST_CASE("ranks get the pieces of torch.chunk along the axis that the first matching rule names") {
  const TempDir dir;
  const std::string source = make_model(dir);
  ferry_ok({"convert", source, dir / "out", "--ranks", "3", "--split", "down.bias=0", "--split", "down.*=1", "--split",
            "norm=none", "--split", "packed=-1"});
  const Ferry ferry;
  const Checkpoint sharded = ferry.open(dir / "out");
  CHECK(sharded.format() == "hf-shards");
  CHECK(dir.names("out").size() == 3);
  CHECK(pieces_of(sharded, "up.weight") == "[3, 4][3, 4][1, 4]");
  CHECK(pieces_of(sharded, "down.weight") == "[4, 3][4, 3][4, 1]");
  CHECK(pieces_of(sharded, "down.bias") == "[1][1]");
  CHECK(pieces_of(sharded, "packed") == "[2, 4][2, 4][2, 2]");
  CHECK(tensor_named(sharded, "norm").chunk_count == 1);
  const Checkpoint original = ferry.open(source);
  for (const std::string& name : names_of(original)) CHECK(read_bytes(sharded, name) == read_bytes(original, name));
}

TEST_CASE("one rank gets a rank file too") {
  const TempDir dir;
  ferry_ok({"convert", make_model(dir), dir / "out", "--ranks", "1"});
  CHECK(dir.names("out") == Names{"shard-00001-model-00001-of-00001.safetensors"});
}

TEST_CASE("ranks that get nothing have a file too") {
  const TempDir dir;
  ferry_ok({"convert", make_model(dir), dir / "out", "--ranks", "12"});
  CHECK(dir.names("out").size() == 12);
  CHECK(ferry_ok({"verify", dir / "out"}).err.find("warning") == std::string::npos);
}

TEST_CASE("ranks' files and a merged model do not hide one another in silence") {
  const TempDir dir;
  const std::string source = make_model(dir);
  dir.write("m/model-00001-of-00001.safetensors", safetensors_bytes("{}"));
  CHECK_CONTAINS(ferry_ok({"convert", source, dir / "m", "--ranks", "2", "-o", "sharded-subfolder=true"}).err,
                 "also holds 'model-00001-of-00001.safetensors'");
  CHECK_CONTAINS(ferry_ok({"inspect", dir / "m"}).err, "and not 'model-00001-of-00001.safetensors'");
}

TEST_CASE("a layout cannot have the source replaced") {
  const TempDir dir;
  const std::string source = make_model(dir);
  const std::string before = read_file(source);
  const std::string map = dir.write("map.json", R"({"norm": "in.safetensors", "packed": "other.safetensors"})");
  CHECK_CONTAINS(ferry_fails({"convert", source, dir.path(), "--layout-like", map, "--force"}), "is the source");
  CHECK(read_file(source) == before);
}

TEST_CASE("a split that cannot be followed is refused") {
  const TempDir dir;
  const std::string source = make_model(dir);
  const auto refusal = [&](Names options) {
    options.insert(options.begin(), {"convert", source, dir / "out"});
    return ferry_fails(options);
  };
  CHECK_CONTAINS(refusal({"--ranks", "2", "--split", "down.*=1"}), "tensor 'down.bias' of shape [2] has no axis 1");
  CHECK_CONTAINS(refusal({"--ranks", "2", "--split", "typo=1"}), "'typo' decides no tensor");
  CHECK_CONTAINS(refusal({"--ranks", "2", "--split", "norm"}), "is not GLOB=AXIS");
  CHECK_CONTAINS(refusal({"--split", "norm=0"}), "--ranks");
  CHECK_CONTAINS(refusal({"--ranks", "0"}), "not a number from 1");
  CHECK(dir.names() == Names{"in.safetensors"});
}

TEST_CASE("a model's index gives the files their tensors and names") {
  const TempDir dir;
  const std::string source = make_model(dir);
  dir.write("like/model.safetensors.index.json",
            "\xEF\xBB\xBF"
            R"({"metadata": {}, "weight_map": {"up.weight": "b.safetensors", "norm": "a.safetensors",)"
            R"("down.weight": "a.safetensors", "down.bias": "b.safetensors", "gone": "a.safetensors"}})");
  const std::string said = ferry_ok({"convert", source, dir / "out", "--layout-like", dir / "like"}).err;
  CHECK_CONTAINS(said, "names tensors that are not there: 'gone'");
  CHECK_CONTAINS(said, "go into its last file: 'packed'");
  CHECK(dir.names("out") == Names{"a.safetensors", "b.safetensors", "model.safetensors.index.json"});
  const Ferry ferry;
  CHECK(names_of(ferry.open(dir / "out/a.safetensors")) == Names{"down.weight", "norm"});
  check_same_tensors(ferry.open(dir / "out"), ferry.open(source));

  ferry_ok({"convert", source, dir / "bin", "--layout-like", dir / "out/model.safetensors.index.json", "--to", "pt"});
  CHECK(names_of(ferry.open(dir / "bin/pytorch_model-00001-of-00002.bin")) == Names{"down.weight", "norm"});
}

TEST_CASE("a layout cannot name a path and must be this model's") {
  const TempDir dir;
  const std::string source = make_model(dir);
  ferry_ok({"convert", source, dir / "out", "--layout-like",
            dir.write("map.json", R"({"norm": "../a.safetensors", "packed": "b.safetensors"})")});
  CHECK(dir.names("out").front() == "model-00001-of-00002.safetensors");
  const auto refusal = [&](const char* json) {
    return ferry_fails({"convert", source, dir / "other", "--layout-like", dir.write("map.json", json)});
  };
  CHECK_CONTAINS(refusal(R"({"model.norm": "a.safetensors"})"), "it names none of the tensors");
  CHECK_CONTAINS(refusal(R"({"norm": 1})"), "does not map tensor names to file names");
  CHECK_CONTAINS(refusal("{"), "invalid JSON");
  CHECK(dir.names() == Names{"in.safetensors", "map.json", "out"});
}

}  // namespace
}  // namespace ferry::test
