#include "ferry/convert.hpp"

#include "support/library.hpp"

namespace ferry::test {
namespace {

TEST_CASE("convert opens and edits and saves with progress and a report") {
  const TempDir dir;
  const Ferry context;
  dir.write("base/config.json", R"({"dtype": "float32"})");
  std::string report;
  std::uint64_t total = 0;
  const auto on_progress = [&total](std::uint64_t /*done*/, std::uint64_t all) {
    total = all;
    return true;
  };
  const ferry_save_result result = convert(context, fixture("small.safetensors"), dir / "out",
                                           {.opening = {.companions = dir / "base"},
                                            .edits = {.excludes = {"b"}, .kept = {"c"}},
                                            .saving = {.dtype = "f16", .on_progress = on_progress, .report = &report}});
  const Checkpoint written = context.open(dir / "out");
  CHECK(written.size() == 2);
  CHECK(tensor_named(written, "a").dtype == dtype::f16);
  CHECK(tensor_named(written, "c").dtype == dtype::bf16);
  CHECK(read_file(dir / "out/config.json") == R"({"dtype": "float16"})");
  CHECK(result.file_count == 2);
  CHECK(result.byte_count == total);
  CHECK_CONTAINS(report, "model.safetensors");
}

TEST_CASE("a convert that is cancelled or contradicts itself writes nothing") {
  const TempDir dir;
  const Ferry context;
  const auto failure = [&](const ConvertOptions& options) {
    return failure_of([&] { convert(context, fixture("small.safetensors"), dir / "out", options); }).code();
  };
  CHECK(failure({.saving = {.on_progress = [](std::uint64_t, std::uint64_t) { return false; }}}) == Errc::cancelled);
  CHECK(failure({.edits = {.dtype = "f16"}, .saving = {.dtype = "bf16"}}) == Errc::invalid_argument);
  CHECK(dir.names().empty());
}

}  // namespace
}  // namespace ferry::test
