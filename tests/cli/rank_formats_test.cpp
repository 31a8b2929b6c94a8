#include "support/command.hpp"

namespace ferry::test {
namespace {

TEST_CASE("a Paddle file converts and converts back at every protocol") {
  const TempDir dir;
  for (const std::string protocol : {"2", "3", "4", "5"}) {
    for (const char* name : {"paddlepaddle/sliced.pdparams", "paddlepaddle/nested.pdopt", "paddlepaddle/flex"}) {
      ferry_ok({"convert", fixture(name), dir / "out.pdparams", "-o", "protocol=" + protocol, "--force"});
      CHECK(read_file(dir / "out.pdparams")[1] == std::stoi(protocol));
      ferry_ok({"diff", fixture(name), dir / "out.pdparams"});
    }
  }
}

TEST_CASE("the classes of Paddle and DeepSpeed and DTensor pass a strict scan") {
  for (const char* name : {"paddlepaddle", "zero", "dtensor"}) ferry_ok({"scan", "--strict", fixture(name)});
  CHECK_CONTAINS(ferry_ok({"scan", fixture("zero")}).out, "deepspeed.runtime.zero.config.ZeroStageEnum");
  CHECK_CONTAINS(ferry_ok({"scan", fixture("paddlepaddle/flex")}).out, "LocalTensorIndex");
}

TEST_CASE("a model folder made from ranks' files has their config and none of them") {
  for (const char* name : {"paddlepaddle/flex", "zero/stage3", "zero/stage3/global_step1", "dtensor/grid"}) {
    const TempDir dir;
    std::filesystem::copy(fixture(name), dir / "ranks", std::filesystem::copy_options::recursive);
    dir.write("ranks/config.json", "{}");
    ferry_ok({"convert", dir / "ranks", dir / "model/"});
    CHECK(dir.names("model") == Names{"config.json", "model.safetensors"});
  }
}

}  // namespace
}  // namespace ferry::test
