#include "support/command.hpp"
#include "support/made.hpp"

namespace ferry::test {
namespace {

const std::string clip = built("samples/clip/clip.so");

/// 63 zeros and an 8 have a root mean square of 1.
std::vector<float> with_outlier(float outlier) {
  std::vector<float> values(64);
  values[5] = outlier;
  return values;
}

TEST_CASE("--transform runs a plugin with options of its own, and keeps dtypes and ties") {
  const TempDir dir;
  const Ferry ferry;
  Made model{ferry};
  model.add("bias", with_outlier(8)).add("embed", dtype::f32, {8, 8}, bytes_of(with_outlier(8))).tie("head");
  model.save(dir / "in.pt", {.dtype = "bf16"});
  const Outcome outcome = ferry_ok(
      {"convert", dir / "in.pt", dir / "out.pt", "--plugin", clip, "--transform", "clip:clip-rms=2", "--report", "-"});
  CHECK_CONTAINS(outcome.out, R"("name":"embed","dtype":"BF16","shape":[8,8],"actions":["transformed"])");
  const Checkpoint clipped = ferry.open(dir / "out.pt");
  CHECK(dtypes_of(clipped) == "bias:BF16 embed:BF16 head:BF16");
  CHECK(tensor_named(clipped, "head").tied_to == 1);
  CHECK(read_as<float>(edit(clipped, {.dtype = "f32"}), "embed") == with_outlier(2));
  CHECK(read_as<float>(edit(clipped, {.dtype = "f32"}), "bias") == with_outlier(8));

  const auto refusal = [&](const std::string& step) {
    return ferry_fails({"convert", dir / "in.pt", dir / "bad.pt", "--plugin", clip, "--transform", step});
  };
  CHECK_CONTAINS(refusal("clip:rms=2"), "the transform 'clip' has no option 'rms'");
  CHECK_CONTAINS(refusal("clip:clip-rms=2,5"), "'2,5', not a number");
  CHECK_CONTAINS(refusal("clip:clip-rms"), "is not KEY=VALUE");
  CHECK_CONTAINS(refusal("clop"), "'clip'");
}

TEST_CASE("--transform takes operands, and plugins check tests a fold with them") {
  const TempDir dir;
  const Ferry ferry;
  Made base{ferry};
  base.add("layer.weight", dtype::f32, {700, 900}, bytes_of(std::vector<float>(700 * 900, 1)));
  base.save(dir / "base.safetensors");
  Made adapter{ferry};
  adapter.add("layer.lora_down.weight", dtype::f32, {2, 900}, bytes_of(std::vector<float>(1800, 1)));
  adapter.add("layer.lora_up.weight", dtype::f32, {700, 2}, bytes_of(std::vector<float>(1400, 3)));
  adapter.save(dir / "adapter.safetensors");
  const std::string operand = concat(dir / "adapter.safetensors", ":0.5");

  ferry_ok({"convert", dir / "base.safetensors", dir / "out.safetensors", "--transform", "lora:operand=" + operand});
  CHECK(read_as<float>(ferry.open(dir / "out.safetensors"), "layer.weight") == std::vector<float>(700 * 900, 4));
  const std::string report = ferry_ok({"plugins", "check", "lora", dir / "base.safetensors", "--operand", operand}).out;
  CHECK_CONTAINS(report, "pass  transform lora  offsets");
  CHECK_CONTAINS(report, "pass  transform lora  threads");
}

TEST_CASE("plugins check tests a transform only on what it changes") {
  CHECK_CONTAINS(ferry_ok({"plugins", "check", "dequantise"}).out, "skip  transform dequantise  offsets");
  CHECK_CONTAINS(ferry_ok({"plugins", "check", "dequantise", fixture("quantised.gguf")}).out,
                 "pass  transform dequantise  offsets");
  CHECK_CONTAINS(ferry_ok({"plugins", "check", clip}).out, "pass  transform clip  threads");
}

}  // namespace
}  // namespace ferry::test
