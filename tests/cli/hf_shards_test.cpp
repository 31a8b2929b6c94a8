#include <numeric>

#include "ferry/names.hpp"
#include "support/command.hpp"
#include "support/library.hpp"

namespace ferry::test {
namespace {

namespace fs = std::filesystem;

std::string shard(std::size_t rank) {
  return concat("shard-", five_digits(rank + 1), "-model-00001-of-00001.safetensors");
}

/// One piece of the tensor "w". `fields` are its dtype and shape.
std::string piece_file(std::string_view offsets, std::string_view fields, std::size_t size) {
  return safetensors_bytes(concat(R"({"__metadata__":{"DCP_SHARDING_INFO":"{\"w\":{\"saved_offsets\":)", offsets,
                                  R"(}}"},"w":{)", fields, R"(,"data_offsets":[0,)", size, "]}}"),
                           std::string(size, 'x'));
}

/// Rank 0 has the first two rows of "w", and rank 1 this file.
std::string refusal_beside_rows(const std::string& second) {
  const TempDir dir;
  dir.write(shard(0), piece_file("[0,0]", R"("dtype":"U8","shape":[2,3])", 6));
  dir.write(shard(1), second);
  return ferry_fails({"inspect", dir.path()});
}

TEST_CASE("hf-shards: rows and columns and a scalar are joined") {
  const Ferry context;
  const Checkpoint joined = context.open(fixture("hf_shards"));
  CHECK(joined.format() == "hf-shards");
  CHECK(shape_of(joined, "rows") == Shape{5, 2});
  CHECK(shape_of(joined, "columns") == Shape{2, 7});
  std::vector<float> counting(14);
  std::iota(counting.begin(), counting.end(), 100.0F);
  CHECK(read_as<float>(joined, "columns") == counting);
  CHECK(read_as<float>(joined, "scale") == std::vector<float>{200});
  CHECK(joined.metadata().entry_count() == 1);
  CHECK(context.notices().empty());
}

TEST_CASE("hf-shards: a hole names the tensor and the region and the absent file") {
  const TempDir dir;
  fs::copy(fixture("hf_shards"), dir.path());
  fs::remove(dir / shard(1));
  const std::string said = ferry_fails({"convert", dir.path(), dir / "out.pt"});
  CHECK_CONTAINS(said, "tensor 'columns': the region of shape [2, 3] at [0, 3] is missing");
  CHECK_CONTAINS(said, "hint: the file of rank 1, " + quote(shard(1)) + ", is missing");
}

TEST_CASE("hf-shards: a short file names the tensor and the region and itself") {
  const std::string whole = piece_file("[2,0]", R"("dtype":"U8","shape":[1,3])", 3);
  const std::string said = refusal_beside_rows(whole.substr(0, whole.size() - 1));
  CHECK_CONTAINS(said, "tensor 'w': the region of shape [1, 3] at [2, 0] in " + quote(shard(1)) + ": truncated");
  CHECK_CONTAINS(refusal_beside_rows(whole.substr(0, 20)), "in " + quote(shard(1)) + ": truncated: the header");
}

TEST_CASE("hf-shards: pieces that conflict name both files") {
  const auto check_names_both = [](const std::string& second, const std::string& cause) {
    const std::string said = refusal_beside_rows(second);
    for (const std::string& part : Names{"tensor 'w'", "the region of shape", shard(0), shard(1), cause})
      CHECK_CONTAINS(said, part);
  };
  check_names_both(piece_file("[2,0]", R"("dtype":"I8","shape":[1,3])", 3), "has dtype 'I8'");
  check_names_both(piece_file("[2]", R"("dtype":"U8","shape":[3])", 3), "has rank 1");
  check_names_both(piece_file("[1,0]", R"("dtype":"U8","shape":[2,3])", 6), "overlap");
  check_names_both(piece_file("[0,0]", R"("dtype":"U8","shape":[2,3])", 6), "overlap");
}

TEST_CASE("hf-shards: offsets that place nothing are refused") {
  for (const char* offsets : {"[2]", "[-2,0]", "[2.5,0]", "null"})
    CHECK_CONTAINS(refusal_beside_rows(piece_file(offsets, R"("dtype":"U8","shape":[1,3])", 3)), "does not say where");
  CHECK_CONTAINS(refusal_beside_rows(piece_file("[", R"("dtype":"U8","shape":[1,3])", 3)), "invalid JSON");
  CHECK_CONTAINS(refusal_beside_rows(piece_file("[9223372036854775807,0]", R"("dtype":"U8","shape":[1,3])", 3)),
                 "overflows");
}

TEST_CASE("hf-shards: a gap in the ranks that leaves no hole may hide lost tensors") {
  const TempDir dir;
  dir.write(shard(0), piece_file("[0]", R"("dtype":"U8","shape":[2])", 2));
  dir.write(shard(3), piece_file("[2]", R"("dtype":"U8","shape":[2])", 2));
  CHECK_CONTAINS(ferry_fails({"convert", dir.path(), dir / "out.pt"}), "is missing, with those of 1 other rank");
  CHECK_CONTAINS(ferry_fails({"inspect", dir.path(), "-i", "ranks=4"}), "those of 2 of the 4 are missing");
  ferry_ok({"convert", dir.path(), dir / "out.pt", "-i", "ranks=2"});
}

TEST_CASE("hf-shards: one rank's file is not taken for whole tensors") {
  const TempDir dir;
  const std::string first = fixture("hf_shards/" + shard(0));
  CHECK_CONTAINS(ferry_fails({"convert", first, dir / "out.pt"}), "name its folder");
  fs::copy(fixture("hf_shards/" + shard(1)), dir / "renamed.safetensors");
  CHECK_CONTAINS(ferry_fails({"inspect", dir / "renamed.safetensors"}), "--from safetensors");
  CHECK_CONTAINS(ferry_fails({"inspect", dir.path()}), "is one rank's file");

  CHECK_CONTAINS(ferry_ok({"convert", first, dir / "raw.safetensors", "--from", "safetensors"}).err, "only pieces");
  CHECK(shape_of(Ferry{}.open(dir / "raw.safetensors"), "rows") == Shape{2, 2});
}

TEST_CASE("hf-shards: our own output keeps order and tree and shows any missing rank") {
  const TempDir dir;
  const Ferry context;
  ferry_ok({"convert", fixture("checkpoint.pt"), dir / "all/", "--ranks", "2", "--with-values"});
  const Checkpoint original = context.open(fixture("checkpoint.pt"));
  check_same_tensors(context.open(dir / "all"), original);
  CHECK(context.open(dir / "all").tree() == original.tree());

  ferry_ok({"convert", fixture("hf_shards"), dir / "rows/", "--ranks", "3", "--split", "columns=none"});
  fs::remove(dir / ("rows/" + shard(2)));
  const std::string said = ferry_fails({"inspect", dir / "rows"});
  CHECK_CONTAINS(said, "tensor 'rows': the region of shape [1, 2] at [4, 0] is missing");
  CHECK_CONTAINS(said, shard(2));

  ferry_ok({"convert", fixture("hf_shards"), dir / "whole/", "--to", "hf-shards", "--ranks", "3", "--split", "*=none"});
  fs::remove(dir / ("whole/" + shard(0)));
  CHECK_CONTAINS(ferry_fails({"inspect", dir / "whole"}), "the file of rank 0");
}

TEST_CASE("hf-shards: fewer ranks replace more") {
  const TempDir dir;
  ferry_ok({"convert", fixture("hf_shards"), dir / "out/", "--ranks", "4"});
  const std::string stale = read_file(dir / ("out/" + shard(3)));
  CHECK_CONTAINS(ferry_fails({"convert", fixture("hf_shards"), dir / "out/", "--ranks", "2"}), "--force");
  ferry_ok({"convert", fixture("hf_shards"), dir / "out/", "--ranks", "2", "--force"});
  CHECK(dir.names("out") == Names{shard(0), shard(1)});
  dir.write("out/" + shard(3), stale);
  CHECK_CONTAINS(ferry_fails({"inspect", dir / "out"}), "saves with different ranks");

  ferry_ok({"convert", fixture("hf_shards"), dir / "out/", "--ranks", "2", "--force", "-o", "sharded-subfolder=true"});
  CHECK(dir.names("out") == Names{"sharded"});
}

TEST_CASE("hf-shards: whole files that torch did not merge go before the ranks' files") {
  const Ferry context;
  const Checkpoint newer = context.open(fixture("small.safetensors"));
  for (const char* size : {"5GB", "1"}) {
    const TempDir dir;
    ferry_ok({"convert", fixture("hf_shards"), dir / "out/", "--ranks", "2", "-o", "sharded-subfolder=true"});
    CHECK(dir.names("out/sharded") == Names{shard(0), shard(1)});
    check_same_tensors(context.open(dir / "out"), context.open(fixture("hf_shards")));
    ferry_ok({"convert", fixture("small.safetensors"), dir / "out/", "--max-shard-size", size});
    check_same_tensors(context.open(dir / "out"), newer);
  }
}

}  // namespace
}  // namespace ferry::test
