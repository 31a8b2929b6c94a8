#include "support/made.hpp"
#include "support/transforms.hpp"

namespace ferry::test {
namespace {

std::string report_of(const Checkpoint& checkpoint) {
  std::string report;
  checkpoint.save_to_memory({.format = "safetensors", .report = &report});
  return report;
}

void copy_all(const CheckpointView& input, Catalog& catalog) {
  for (std::size_t index = 0; index < input.size(); ++index) catalog.copy_tensor(input, index);
}

TEST_CASE("transform: the report follows tensors that are split, joined, renamed and dropped") {
  Ferry ferry;
  add_transform(ferry, {.name = "shuffle"}, [](const TransformInput& given, Catalog& catalog) {
    const View qk{catalog, given.checkpoint, 0};
    catalog.derive(qk.slice(0, 0, 1).add_as("q"), 0, FERRY_ACTION_REARRANGED);
    catalog.derive(qk.slice(0, 1, 1).add_as("k"), 0, FERRY_ACTION_REARRANGED);
    const std::size_t both =
        View::stack({{catalog, given.checkpoint, 1}, {catalog, given.checkpoint, 2}}, 0).add_as("ab");
    for (const std::size_t input : {1, 2}) catalog.derive(both, input, FERRY_ACTION_REARRANGED);
    catalog.copy_tensor(given.checkpoint, 3, "new");
  });
  Made input{ferry};
  input.add("qk", {1, 2}).add("a", {3}).add("b", {4}).add("old", {5}).add("spare", {6});
  const Checkpoint shuffled = edit(input, {.steps = {{"shuffle"}}});
  const std::string report = report_of(shuffled);
  CHECK_CONTAINS(report, R"("name":"qk","dtype":"F32","shape":[2],"actions":["renamed","rearranged"],"output":"q")");
  CHECK_CONTAINS(report, R"("name":"b","dtype":"F32","shape":[1],"actions":["renamed","rearranged"],"output":"ab")");
  CHECK_CONTAINS(report, R"("actions":["renamed"],"output":"new")");
  CHECK_CONTAINS(report, R"("actions":["dropped"],"dropped_by":"shuffle")");
  CHECK_CONTAINS(report.substr(report.find(R"("added")")), R"("inputs":["qk"])");
  // An input lives on while any tensor that came from it does.
  CHECK_CONTAINS(report_of(edit(shuffled, {.excludes = {"q"}})), R"("rearranged"],"output":"k")");
}

TEST_CASE("transform: each step has options of its own, which win over the edit's") {
  Ferry ferry;
  std::string seen;
  add_transform(ferry, {.name = "note", .options = {{"note-side", "left|right", "Which", FERRY_OPTION_WRITE}}},
                [&](const TransformInput& given, Catalog& catalog) {
                  seen += concat(catalog.option("note-side").value_or("none"), ' ');
                  copy_all(given.checkpoint, catalog);
                });
  const Made input{ferry};
  edit(input, {.steps = {{"note", {}, {{"note_side", "RIGHT"}}}, {"note"}}, .settings = {{"note-side", "left"}}});
  CHECK(seen == "right left ");
  const Error misspelt = failure_of([&] { edit(input, {.steps = {{"note", {}, {{"note-sde", "left"}}}}}); });
  CHECK_CONTAINS(misspelt.message(), "the transform 'note' has no option 'note-sde'");
  CHECK_CONTAINS(misspelt.hint(), "note-side");
  CHECK_CONTAINS(failure_of([&] { edit(input, {.steps = {{"note", {}, {{"note-side", "up"}}}}}); }).message(), "'up'");
  CHECK_CONTAINS(failure_of([&] { edit(input, {.steps = {{"noet"}}}); }).hint(), "'note'");
}

TEST_CASE("transform: a cast passes a final dtype by") {
  Ferry ferry;
  add_transform(ferry, {.name = "fix"}, [](const TransformInput& given, Catalog& catalog) {
    copy_all(given.checkpoint, catalog);
    catalog.fix_dtype(1);
  });
  Made input{ferry};
  input.add("weight", {1, 2}).add("norm", {3});
  const Checkpoint result = edit(input, {.steps = {{"fix"}}, .dtype = "f16", .cast_all = true});
  CHECK(dtypes_of(result) == "weight:F16 norm:F32");
  CHECK_CONTAINS(report_of(result), R"("kept":"final")");
}

TEST_CASE("transform: one that wants floats gets its input and its operands dequantised") {
  Ferry ferry;
  std::size_t quantised = 0;
  const auto count = [&](const TransformInput& given, Catalog& catalog) {
    quantised = 0;
    for (const CheckpointView& checkpoint : {given.checkpoint, given.operands.at(0).checkpoint}) {
      for (std::size_t index = 0; index < checkpoint.size(); ++index)
        quantised += checkpoint.tensor(index).dtype.block_elements > 1 ? 1 : 0;
    }
    copy_all(given.checkpoint, catalog);
  };
  add_transform(ferry, {.name = "raw"}, count);
  add_transform(ferry, {.name = "floats", .flags = FERRY_EXTENSION_WANTS_FLOATS}, count);
  const std::string path = fixture("quantised.gguf");
  edit(ferry.open(path), {.steps = {{"raw", {{path}}}}});
  CHECK(quantised > 0);
  edit(ferry.open(path), {.steps = {{"floats", {{path}}}}});
  CHECK(quantised == 0);
}

TEST_CASE("transform: resuming notices that a file which an option names has changed") {
  const TempDir dir;
  Ferry ferry{1, 16 << 10};
  add_transform(ferry, {.name = "named"}, [&](const TransformInput& given, Catalog& catalog) {
    CHECK(catalog.open_named(dir / "table.txt").read_all().size() == 3);
    copy_all(given.checkpoint, catalog);
  });
  Made made{ferry};
  made.add("a", dtype::u8, {1 << 20}).add("b", dtype::u8, {1 << 20});
  made.save(dir / "in.safetensors");
  const auto convert = [&](const Progress& progress) {
    edit(ferry.open(dir / "in.safetensors"), {.steps = {{"named"}}})
        .save(dir / "out.safetensors", {.on_progress = progress, .resume = true});
  };
  dir.write("table.txt", "one");
  CHECK(failure_of([&] {
          convert([](std::uint64_t done, std::uint64_t all) { return done == 0 || done < all; });
        }).code() == Errc::cancelled);
  dir.write("table.txt", "two");
  CHECK_CONTAINS(failure_of([&] { convert({}); }).message(), "have changed since the interrupted run");
  dir.write("table.txt", "one");
  convert({});
  check_same_tensors(ferry.open(dir / "out.safetensors"), made);
}

}  // namespace
}  // namespace ferry::test
