#include "support/command.hpp"

namespace ferry::test {
namespace {

std::string part(int number) { return "split-0000" + std::to_string(number) + "-of-00003.gguf"; }

/// A copy of the split fixture.
struct SplitModel : TempDir {
  SplitModel() {
    for (const int number : {1, 2, 3}) write(part(number), read_file(fixture(part(number))));
  }
};

TEST_CASE("gguf: the first part of a split model opens all of it") {
  const Outcome outcome = ferry_ok({"inspect", fixture(part(1))});
  CHECK_CONTAINS(outcome.out, "total: 5 tensors");
  CHECK(outcome.out.find("split.") == std::string::npos);
  CHECK_CONTAINS(outcome.err, "all 3 parts");
}

TEST_CASE("gguf: a later part is read alone only when asked") {
  const std::string error = ferry_fails({"inspect", fixture(part(2))});
  CHECK_CONTAINS(error, "only part 2 of 3");
  CHECK_CONTAINS(error, part(1));

  const TempDir dir;
  CHECK_CONTAINS(ferry_ok({"convert", fixture(part(2)), dir / part(2), "-i", "split=part"}).err, "only part 2 of 3");
  CHECK(read_file(dir / part(2)) == read_file(fixture(part(2))));
}

TEST_CASE("gguf: a split model that is not all there is refused") {
  const SplitModel dir;
  SUBCASE("a part is missing") {
    std::filesystem::remove(dir / part(3));
    CHECK_CONTAINS(ferry_fails({"inspect", dir / part(1)}), part(3) + "' is missing");
  }
  SUBCASE("a part has another's name") {
    dir.write(part(2), read_file(dir / part(3)));
    CHECK_CONTAINS(ferry_fails({"inspect", dir / part(1)}), "does not belong here");
  }
  SUBCASE("the tensors do not add up") {
    using namespace std::string_view_literals;
    dir.write(part(1), replaced(read_file(dir / part(1)), "tensors.count\5\0\0\0\5"sv, "tensors.count\5\0\0\0\6"sv));
    CHECK_CONTAINS(ferry_fails({"inspect", dir / part(1)}), "hold 5 tensors, but the first says 6");
  }
  SUBCASE("the first part was renamed") {
    std::filesystem::rename(dir / part(1), dir / "model.gguf");
    CHECK_CONTAINS(ferry_fails({"inspect", dir / "model.gguf"}), "only part 1 of 3");
  }
  SUBCASE("a folder holds one renamed part") {
    dir.write("folder/model.gguf", read_file(dir / part(1)));
    CHECK_CONTAINS(ferry_fails({"inspect", dir / "folder"}), "only part 1 of 3");
  }
  SUBCASE("the first part comes through a pipe") {
    CHECK_CONTAINS(ferry_fails({"inspect", "-"}, {.input = read_file(dir / part(1))}), "only part 1 of 3");
  }
}

TEST_CASE("gguf: shards open by their first part and by their index") {
  const TempDir dir;
  ferry_ok({"convert", fixture("plain.gguf"), dir / "m.gguf", "--max-shard-size", "24"});
  CHECK(dir.names() == Names{"m-00001-of-00002.gguf", "m-00002-of-00002.gguf", "m.gguf.index.json"});
  CHECK_CONTAINS(ferry_fails({"inspect", dir / "m-00002-of-00002.gguf"}), "only part 2 of 2");
  for (const std::string name : {"m-00001-of-00002.gguf", "m.gguf.index.json"}) {
    const TempDir out;
    ferry_ok({"convert", dir / name, out / "m.gguf"});
    CHECK(read_file(out / "m.gguf") == read_file(fixture("plain.gguf")));
  }
}

TEST_CASE("gguf: a part's name without a part's metadata gets a warning") {
  const TempDir dir;
  const std::string whole = read_file(fixture("plain.gguf"));
  CHECK_CONTAINS(ferry_ok({"inspect", dir.write(part(1), whole)}).err, "named as one part");
  CHECK(ferry_ok({"inspect", dir.write("m-00001-of-00001.gguf", whole)}).err == "");
}

TEST_CASE("gguf: blocks go to another format only with a dtype") {
  const TempDir dir;
  CHECK_CONTAINS(ferry_fails({"convert", fixture("quantised.gguf"), dir / "out.safetensors"}), "--dtype");
  CHECK(dir.names().empty());
  ferry_ok({"convert", fixture("quantised.gguf"), dir / "out.safetensors", "--dtype", "bf16"});
  CHECK_CONTAINS(ferry_ok({"inspect", dir / "out.safetensors"}).out, "13 tensors (13 BF16)");
}

}  // namespace
}  // namespace ferry::test
