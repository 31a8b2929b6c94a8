#include <sys/resource.h>

#include "support/command.hpp"

namespace ferry::test {
namespace {

const std::string small = fixture("small.safetensors");

/// A folder "m" with the shards 1 (tensor b) and 2 (tensors a and c).
struct Sharded : TempDir {
  Sharded() { ferry_ok({"convert", small, *this / "m", "--max-shard-size", "32B"}); }

  static std::string shard(int number) { return "model-0000" + std::to_string(number) + "-of-00002.safetensors"; }
  void edit_index(const std::string& from, const std::string& to) const {
    write(index, replaced(read_file(*this / index), from, to));
  }
  std::string refusal() const { return ferry_fails({"convert", "m", "out.pt"}, {path()}); }

  const std::string index = "m/model.safetensors.index.json";
};

TEST_CASE("shards are filled in order and merge back into the same file") {
  const Sharded dir;
  CHECK(dir.names("m") == Names{dir.shard(1), dir.shard(2), "model.safetensors.index.json"});
  CHECK(read_file(dir / dir.index) == R"({
  "metadata": {
    "total_parameters": 13,
    "total_size": 56
  },
  "weight_map": {
    "b": "model-00001-of-00002.safetensors",
    "a": "model-00002-of-00002.safetensors",
    "c": "model-00002-of-00002.safetensors"
  }
}
)");
  const auto merged = [](const std::string& source) {
    return ferry_ok({"convert", source, "-", "--to", "safetensors"}).out;
  };
  CHECK((merged(dir / "m") == merged(small)));
  CHECK((merged(dir / dir.index) == merged(small)));
}

TEST_CASE("the destination names the shards and their format") {
  const TempDir dir;
  ferry_ok({"convert", small, dir / "a/w.bin.index.json"});
  CHECK(dir.names("a") == Names{"w-00001-of-00001.bin", "w.bin.index.json"});
  CHECK(read_file(dir / "a/w-00001-of-00001.bin").starts_with("PK"));
  ferry_ok({"convert", small, dir / "b/w.pt", "--max-shard-size", "0.03125KiB"});
  CHECK(dir.names("b") == Names{"w-00001-of-00002.pt", "w-00002-of-00002.pt", "w.pt.index.json"});
  ferry_ok({"convert", small, dir / "c/w.pt", "--max-shard-size", "5gb"});
  CHECK(dir.names("c") == Names{"w.pt"});
}

TEST_CASE("the index decides the names and their order and an unlisted tensor is kept") {
  const Sharded dir;
  dir.write(dir.index,
            "\xEF\xBB\xBF{\"weight_map\":{\"c\":\"" + dir.shard(2) + "\",\r\n\"b\":\"" + dir.shard(1) + "\"}}");
  const Outcome outcome = ferry_ok({"inspect", dir / "m"});
  CHECK_CONTAINS(outcome.out, "total: 3 tensors");
  CHECK(outcome.out.find("\nc ") < outcome.out.find("\nb "));
  CHECK(outcome.out.find("\nb ") < outcome.out.find("\na "));
  CHECK_CONTAINS(outcome.err,
                 "warning: shard '" + dir.shard(2) +
                     "' holds 1 tensor that the index does not list, kept as transformers keeps them: 'a'");
  const Outcome verified = run_ferry({"verify", dir / "m"});
  CHECK(verified.status == 1);
  CHECK_CONTAINS(verified.out, "that the index does not list");
}

TEST_CASE("an index that does not fit its shards is refused with the cause") {
  const Sharded dir;
  SUBCASE("a missing shard") {
    std::filesystem::remove(dir / ("m/" + dir.shard(2)));
    CHECK_CONTAINS(dir.refusal(), "the file '" + dir.shard(2) + "' is missing");
  }
  SUBCASE("a shard that is a pointer") {
    dir.write("m/" + dir.shard(1), "version https://git-lfs.github.com/spec/v1\n");
    CHECK_CONTAINS(dir.refusal(), "in '" + dir.shard(1) + "': it is a Git LFS pointer");
  }
  SUBCASE("a stale name") {
    dir.edit_index("\"c\"", "\"d\"");
    CHECK_CONTAINS(dir.refusal(),
                   "tensor 'd' in shard '" + dir.shard(2) + "', which lacks it\nhint: the index is stale");
    CHECK(run_ferry({"verify", dir / "m"}).status == 1);
  }
  SUBCASE("a name that climbs out") {
    dir.edit_index(dir.shard(1), "../m/" + dir.shard(1));
    CHECK_CONTAINS(dir.refusal(), "points outside the checkpoint's folder");
  }
  SUBCASE("an absolute name") {
    dir.edit_index(dir.shard(1), dir / ("m/" + dir.shard(1)));
    CHECK_CONTAINS(dir.refusal(), "points outside the checkpoint's folder");
  }
  SUBCASE("an index that names itself") {
    dir.edit_index(dir.shard(1), "model.safetensors.index.json");
    CHECK_CONTAINS(dir.refusal(), "itself a set of files");
  }
  SUBCASE("a single file beside the index") {
    dir.write("m/model.safetensors", read_file(small));
    CHECK_CONTAINS(dir.refusal(), "one may be stale");
  }
  CHECK(dir.names() == Names{"m"});
}

TEST_CASE("a Hugging Face cache opens by its index or its snapshot or its repository") {
  const Sharded dir;
  dir.write("repo/refs/main", "c0ffee");
  std::filesystem::create_directories(dir / "repo/snapshots/c0ffee");
  int blob = 0;
  for (const std::string& name : dir.names("m")) {
    dir.write("repo/blobs/" + std::to_string(++blob), read_file(dir / ("m/" + name)));
    std::filesystem::create_symlink("../../blobs/" + std::to_string(blob), dir / ("repo/snapshots/c0ffee/" + name));
  }
  for (const char* path : {"repo", "repo/snapshots/c0ffee", "repo/snapshots/c0ffee/model.safetensors.index.json"}) {
    CHECK_CONTAINS(ferry_ok({"inspect", dir / path}).out, "total: 3 tensors");
  }
}

TEST_CASE("there can be more shards than open files") {
  const TempDir dir;
  std::string header = R"({"__metadata__":{"format":"pt"})";
  for (int index = 0; index < 300; ++index) {
    header += ",\"" + std::to_string(index) + R"(":{"dtype":"U8","shape":[1],"data_offsets":[)" +
              std::to_string(index) + ',' + std::to_string(index + 1) + "]}";
  }
  const std::string data = random_bytes(300, 1);
  const RunOptions few_files{.before_exec = [] {
    const rlimit limit{128, 128};
    ::setrlimit(RLIMIT_NOFILE, &limit);
  }};
  ferry_ok({"convert", dir.write("in.safetensors", safetensors_bytes(header + '}', data)), dir / "a",
            "--max-shard-size", "1"},
           few_files);
  ferry_ok({"convert", dir / "a", dir / "b", "--to", "pt", "--max-shard-size", "1"}, few_files);
  CHECK(dir.names("b").size() == 301);
  CHECK(ferry_ok({"convert", dir / "b", "-", "--to", "safetensors"}, few_files).out.ends_with(data));
}

}  // namespace
}  // namespace ferry::test
