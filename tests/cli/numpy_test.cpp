#include "support/command.hpp"

namespace ferry::test {
namespace {

TEST_CASE("numpy: scan fails on an object array that runs a command") {
  for (const std::string name : {"runs_a_command.npy", "runs_a_command.npz"}) {
    const Outcome outcome = run_ferry({"scan", fixture(name)});
    CHECK(outcome.status == 1);
    CHECK_CONTAINS(outcome.out, "deny   posix.system");
  }
}

TEST_CASE("numpy: one array of an archive becomes an npy file") {
  const TempDir dir;
  ferry_ok({"convert", fixture("arrays_deflated.npz"), dir / "out.npy", "--root", "matrix"});
  CHECK(read_file(dir / "out.npy") == read_file(fixture("matrix.npy")));
}

TEST_CASE("numpy: a zip is told by its content whatever its suffix") {
  const TempDir dir;
  CHECK_CONTAINS(ferry_ok({"inspect", dir.write("a.npz", read_file(fixture("checkpoint.pt")))}).out, "torch-zip");
  CHECK_CONTAINS(ferry_ok({"inspect", dir.write("a.pt", read_file(fixture("arrays.npz")))}).out, "format: npz");
}

}  // namespace
}  // namespace ferry::test
