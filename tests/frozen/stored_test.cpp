// The files that every release has stored.
#include "release.hpp"
#include "scenes.hpp"
#include "support/library.hpp"

namespace ferry::test {
namespace {

TEST_SUITE_BEGIN("stored-files");

void check_contents(const Checkpoint& opened, const Checkpoint& expected) {
  REQUIRE(opened.size() == expected.size());
  for (const std::string& name : names_of(expected)) {
    CHECK(tensor_named(opened, name).dtype == tensor_named(expected, name).dtype);
    CHECK(shape_of(opened, name) == shape_of(expected, name));
    CHECK(read_bytes(opened, name) == read_bytes(expected, name));
  }
  const Value metadata = expected.metadata();
  const Value found = opened.metadata();
  for (std::size_t at = 0; at < metadata.entry_count(); ++at) {
    INFO(metadata.key_at(at).text);
    // These have typed metadata but no dicts, and said so when they were written.
    if (metadata.value_at(at).is(Value::Kind::dict) && is_one_of(opened.format(), "gguf mega")) continue;
    CHECK(found.require(metadata.key_at(at).text, metadata.value_at(at).kind) == metadata.value_at(at));
  }
}

TEST_CASE("a kept ferry.tree gives back its nesting and values and types and ties") {
  for (const std::string name :
       {"tree.safetensors", "tree.gguf", "tree.mega", "tree-shards", "dropped-tie.safetensors"}) {
    CAPTURE(name);
    const Ferry ferry;
    const Checkpoint expected = rich_checkpoint(ferry);
    Checkpoint opened = ferry.open(stored(name));
    CHECK(ferry.notices().find("warning") == std::string::npos);
    check_contents(opened, expected);
    CHECK(opened.tree() == expected.tree());
    const TempDir dir;
    opened.set_tree({});  // No pickle holds all of it.
    opened.save(dir / "tied.pt");
    CHECK(tensor_named(ferry.open(dir / "tied.pt"), "model.head").tied_to == 0);
  }
}

TEST_CASE("kept rank files open whole and still show that one is missing") {
  for (const std::string name : {"hf-shards", "dcp"}) {
    CAPTURE(name);
    const Ferry ferry;
    check_contents(ferry.open(stored(name)), plain_checkpoint(ferry));
    const TempDir dir;
    std::filesystem::copy(stored(name), dir.path());
    std::filesystem::remove(dir / dir.names().back());
    CHECK(failure_of([&] { ferry.open(dir.path()); }).code() != Errc::unknown_format);
  }
}

TEST_CASE("kept files of the other formats open") {
  const Ferry ferry;
  for (const char* name : {"plain.pt", "compressed.mega"})
    check_contents(ferry.open(stored(name)), plain_checkpoint(ferry));
  for (const char* name : {"stream.pt", "plain.npz", "plain.pdparams"})
    check_same_tensors(ferry.open(stored(name)), plain_checkpoint(ferry));
}

// By the definition in compare.h, worked out with Python's hashlib.
TEST_CASE("a checkpoint has the hash that it had") {
  CHECK(hash(Ferry{}.open(stored("tree.safetensors"))).checkpoint ==
        "f9506f3456ed82b6a02ca346f66dd05e65e919d6a89e4e8bc39ef3fbaeee9424");
}

TEST_CASE("kept plans and results make a checkpoint") {
  const Ferry ferry;
  const TempDir dir;
  const auto message = [](const std::string& name) { return read_file(stored(concat("plans/", name, ".json"))); };
  JointSave joint{ferry, {message("local-0"), message("local-1")}, dir / "out/", {.format = "dcp"}};
  const auto filled_in = [&joint](const std::string& text, const std::string& key) {
    const std::string_view rest = joint.plan().substr(joint.plan().find(concat('"', key, '"')) + key.size() + 4);
    return replaced(text, concat('<', key, '>'), rest.substr(0, rest.find('"')));
  };
  for (const Rank& rank : two_ranks(ferry)) rank.write(filled_in(filled_in(message("global"), "id"), "folder"));
  joint.finish({filled_in(message("result-0"), "id"), filled_in(message("result-1"), "id")});

  const Checkpoint saved = ferry.open(dir / "out");
  CHECK(read_bytes(saved, "weight") == weight_bytes);
  CHECK(saved.tree().require("step", Value::Kind::integer).as_integer() == 900);
  CHECK(saved.metadata().require("note", Value::Kind::string).text == "kept");
}

TEST_CASE("a kept interrupted save is resumed without what it had finished") {
  Ferry ferry;
  const TempDir dir;
  std::filesystem::copy(stored("interrupted"), dir / ".out.ferry-staging", std::filesystem::copy_options::recursive);
  over_flaky_line(ferry, 4, 6).save(dir / "out/", resumable());
  CHECK(dir.names() == Names{"out"});
  Ferry other;
  check_same_tensors(ferry.open(dir / "out"), over_flaky_line(other, 0, 6));
}

TEST_SUITE_END();

}  // namespace
}  // namespace ferry::test
