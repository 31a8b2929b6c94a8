// The plugins and the stored files that are new since release 1.1.
#include "release.hpp"
#include "support/command.hpp"
#include "support/made.hpp"

namespace ferry::test {
namespace {

namespace fs = std::filesystem;

TEST_CASE("a merge method that was built against the kept headers works") {
  Ferry ferry;
  ferry.load_plugins(kept_plugin("since_1_1"));
  const TempDir dir;
  Made{ferry}.add("w", dtype::f32, {3}, bytes_of<float>({1, 2, 4})).save(dir / "base.pt");
  Made{ferry}.add("w", dtype::f32, {3}, bytes_of<float>({0, 1, 2})).save(dir / "tuned.pt");
  const Checkpoint merged =
      merge(ferry, concat("{merge_method: shifted, parameters: {factor: 2}, base_model: ", dir / "base.pt",
                          ", models: [{model: ", dir / "tuned.pt", "}]}"));
  CHECK(read_as<float>(merged, "w") == std::vector<float>{14, 15, 16});
}

TEST_CASE("a store that was built against the kept headers takes a file") {
  Ferry ferry;
  ferry.load_plugins(kept_plugin("since_1_1"));
  Made made{ferry};
  made.add("tensor", dtype::u8, {2}, "\1\2");
  made.save("slot://here/only.npy");
  CHECK(read_bytes(ferry.open("slot://here/only.npy"), "tensor") == "\1\2");
  CHECK(failure_of([&] { made.save("slot://here/only.npy"); }).code() == Errc::exists);
}

TEST_CASE("a kept switch that a kill interrupted shows the new checkpoint and is completed") {
  const TempDir dir;
  fs::copy(stored("switch"), dir.path(), fs::copy_options::recursive | fs::copy_options::copy_symlinks);
  const std::string index = dir / "out/model.safetensors.index.json";
  REQUIRE(fs::is_symlink(index));
  ferry_ok({"diff", dir / "out", stored("models/tuned")});
  CHECK_CONTAINS(ferry_fails({"convert", stored("models/base"), dir / "out/"}), "--force");
  CHECK(dir.names("out") == Names{"config.json", "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors",
                                  "model.safetensors.index.json", "tokenizer.json"});
  CHECK_FALSE(fs::is_symlink(index));
  ferry_ok({"diff", dir / "out", stored("models/tuned")});
}

TEST_SUITE_BEGIN("stored-models");

/// Runs the command where keep_models ran.
Outcome among_models(const Names& arguments) { return ferry_ok(arguments, {.folder = stored("models")}); }

TEST_CASE("a kept model in each layout gives back its weights") {
  for (const std::string name : {"megatron", "torchtitan", "meta", "mistral", "model.gguf"}) {
    CAPTURE(name);
    const TempDir dir;
    Names command{"convert", name, dir / "back/", "--layout", "hf", "--dtype", "bf16", "--cast-all"};
    // The others have their settings with them.
    if (is_one_of(name, "megatron torchtitan")) command.insert(command.end(), {"--companions", "base"});
    among_models(command);
    among_models({"diff", dir / "back", "base"});
    among_models({"verify", dir / "back"});
  }
}

TEST_CASE("a kept quantised model gives back its weights to within half a step") {
  // The largest weights are near 0.5, where Q8_0's step is 1/256 and FP8's is 1/28.
  for (const std::string name : {"q8_0.gguf", "fp8"}) {
    CAPTURE(name);
    const char* tolerance = name == "fp8" ? "0.02" : "0.002";
    const TempDir dir;
    among_models({"convert", name, dir / "back/", "--dtype", "f32"});
    among_models({"diff", dir / "back", "base", "--atol", tolerance});
    CHECK(run_ferry({"diff", dir / "back", stored("models/base"), "--atol", "0"}).status == 1);
  }
}

TEST_CASE("a kept map does what it did in both directions") {
  const TempDir dir;
  among_models({"convert", "base", dir / "mapped.safetensors", "--map", "map.yaml"});
  among_models({"diff", dir / "mapped.safetensors", "mapped.safetensors"});
  among_models({"convert", "mapped.safetensors", dir / "back/", "--from-map", "map.yaml", "--companions", "base"});
  among_models({"diff", dir / "back", "base"});
}

TEST_CASE("the recipe in a kept merge gives that merge with the same seed") {
  const TempDir dir;
  among_models({"merge", "merged/mergekit_config.yml", dir / "same/", "--random-seed", "7"});
  among_models({"diff", dir / "same", "merged"});
  among_models({"merge", "merged/mergekit_config.yml", dir / "other/", "--random-seed", "8"});
  CHECK(run_ferry({"diff", dir / "other", stored("models/merged")}).status == 1);
}

TEST_CASE("a kept file of model classes is understood") {
  const TempDir dir;
  fs::copy(stored("models/base"), dir / "own");
  dir.write("own/config.json", replaced(read_file(dir / "own/config.json"), "LlamaForCausalLM", "KeptForCausalLM"));
  ferry_ok({"convert", dir / "own", dir / "wide/", "--dtype", "f32"});
  ferry_ok({"convert", dir / "wide", dir / "narrow/", "--dtype", "f16"},
           {.before_exec = [] { ::setenv("FERRY_MODELS", stored("models/classes.json").c_str(), 1); }});
  const Checkpoint narrow = Ferry{}.open(dir / "narrow");
  CHECK(tensor_named(narrow, "model.layers.0.self_attn.o_proj.weight").dtype == dtype::f32);
  CHECK(tensor_named(narrow, "model.layers.0.self_attn.q_proj.weight").dtype == dtype::f16);
}

TEST_CASE("a kept ferry.tree still names the plain values that stayed behind") {
  const TempDir dir;
  CHECK_CONTAINS(among_models({"convert", "withheld.safetensors", dir / "back.pt"}).err, "'token'");
}

TEST_SUITE_END();

}  // namespace
}  // namespace ferry::test
