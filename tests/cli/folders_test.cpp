// A model folder loads with the weights that were written to it, or the command says why not.
#include <sys/stat.h>

#include <algorithm>

#include "support/command.hpp"

namespace ferry::test {
namespace {

namespace fs = std::filesystem;

/// Safetensors with a 3 x 2 F32 matrix for each name, filled with its value.
std::string matrices(const std::vector<std::pair<std::string, float>>& tensors) {
  std::string header = R"({"__metadata__":{"format":"pt"})";
  std::string data;
  for (const auto& [name, value] : tensors) {
    header += ",\"" + name + R"(":{"dtype":"F32","shape":[3,2],"data_offsets":[)" + std::to_string(data.size()) + ',' +
              std::to_string(data.size() + 24) + "]}";
    data += bytes_of(std::vector<float>(6, value));
  }
  return safetensors_bytes(header + '}', data);
}

const std::string weights = matrices({{"a", 1}, {"b", 2}});
const std::string stale = matrices({{"a", 1}, {"b", 7}});

/// Commands run in it. Its folder "m" has a config and weights.
struct Work : TempDir {
  explicit Work(const std::string& config = R"({"model_type": "toy", "dtype": "float32"})") {
    write("m/config.json", config);
    write("m/model.safetensors", weights);
  }

  /// Returns standard error.
  std::string convert(Names arguments) const {
    arguments.insert(arguments.begin(), "convert");
    return ferry_ok(arguments, {path()}).err;
  }
  std::string refusal(Names arguments) const {
    arguments.insert(arguments.begin(), "convert");
    return ferry_fails(arguments, {path()});
  }
  /// Empty if there are none.
  std::string findings(const std::string& folder) const {
    const Outcome outcome = run_ferry({"verify", folder}, {path()});
    CHECK_MESSAGE(outcome.status < 2, outcome.err);
    return outcome.status == 0 ? "" : outcome.out;
  }
  std::string read(const std::string& name) const { return read_file(*this / name); }
  void remove(const std::string& name) const { fs::remove_all(*this / name); }

  /// All under a folder, sorted.
  Names files(const std::string& folder) const {
    Names found;
    for (const auto& entry : fs::recursive_directory_iterator{*this / folder}) {
      if (!entry.is_directory()) found.push_back(entry.path().lexically_relative(*this / folder));
    }
    std::sort(found.begin(), found.end());
    return found;
  }
};

TEST_CASE("tokenizer and template files arrive byte for byte") {
  const Work work{"{\"torch_dtype\":  \"bfloat16\"}\r\n"};
  const Names others{".gitattributes",
                     "1_Pooling/config.json",
                     "additional_chat_templates/tool.jinja",
                     "mel_filters.npz",
                     "modeling_toy.py",
                     "tokenizer.bin",
                     "tokenizer.model",
                     "vocab.bin"};
  unsigned seed = 0;
  for (const std::string& name : others) work.write("m/" + name, random_bytes(300'000, ++seed));
  work.write("m/empty", "");
  CHECK(work.convert({"m", "out", "--to", "pt"}) ==
        "note: most weights are float32, but 'config.json' has loaders cast them to 'bfloat16'\n");
  CHECK(work.files("out").size() == others.size() + 3);
  for (const std::string& name : others) CHECK((work.read("out/" + name) == work.read("m/" + name)));
  CHECK(work.read("out/config.json") == work.read("m/config.json"));
}

TEST_CASE("trainer state and other weights are left out and listed") {
  const Work work;
  const Names state{"optimizer.pt", "rng_state_0.pth", "scheduler.pt", "trainer_state.json", "training_args.bin"};
  const Names old{".metadata",          "__0_0.distcp",           "adapter_model.bin", "consolidated.00.pth",
                  "flax_model.msgpack", "model.fp16.safetensors", "original/toy.gguf", "pytorch_model.bin.index.json",
                  "tf_model.h5"};
  for (const Names& names : {state, old}) {
    for (const std::string& name : names) work.write("m/" + name, "x");
  }
  work.write("m/backup.bin", read_file(fixture("checkpoint.pt")));
  for (const char* number : {"1", "2", "3"})
    work.write(std::string{"m/pytorch_model-0000"} + number + "-of-00003.bin", "x");
  work.write("m/checkpoint-500/tokenizer.json", "{}");
  work.write("m/onnx/model.onnx", "x");
  work.write("m/onnx/config.json", work.read("m/config.json"));

  const std::string said = work.convert({"m", "out", "--from", "index"});
  CHECK(work.files("out") == Names{"config.json", "model.safetensors"});
  for (const Names& names : {state, old, Names{"backup.bin", "pytorch_model-*-of-*.bin", "checkpoint-500/", "onnx/"}}) {
    for (const std::string& name : names) CHECK_CONTAINS(said, '\'' + name + '\'');
  }
  CHECK(said.find("'model.safetensors'") == std::string::npos);
}

TEST_CASE("a part of the model in a subfolder is kept and an earlier output there is not") {
  const Work work;
  work.write("m/2_Dense/config.json", R"({"in_features": 2})");
  work.write("m/2_Dense/model.safetensors", stale);
  CHECK_CONTAINS(work.convert({"m", "m/half", "--dtype", "f16"}), "weights unconverted: '2_Dense/'");
  CHECK_CONTAINS(work.convert({"m", "m/half", "--dtype", "bf16", "--force"}), "'half/");
  CHECK(work.files("m/half") ==
        Names{"2_Dense/config.json", "2_Dense/model.safetensors", "config.json", "model.safetensors"});
  CHECK((work.read("m/half/2_Dense/model.safetensors") == stale));
}

TEST_CASE("companions are read through the links of a Hub cache") {
  const Work work;
  work.write("repo/refs/main", "c0ffee\n");
  fs::create_directories(work / "repo/snapshots/c0ffee");
  fs::rename(work / "m", work / "repo/blobs");
  for (const std::string name : {"config.json", "model.safetensors"})
    fs::create_symlink("../../blobs/" + name, work / ("repo/snapshots/c0ffee/" + name));
  work.convert({"repo", "out"});
  CHECK(work.files("out") == Names{"config.json", "model.safetensors"});
  CHECK_FALSE(fs::is_symlink(work / "out/config.json"));

  fs::create_symlink("../../blobs/gone", work / "repo/snapshots/c0ffee/tokenizer.json");
  CHECK_CONTAINS(work.refusal({"repo", "again"}), "tokenizer.json' is a link to a missing file");
  CHECK(work.names() == Names{"out", "repo"});
}

TEST_CASE("a pipe among the companions is refused at once") {
  const Work work;
  REQUIRE(::mkfifo((work / "m/log").c_str(), 0600) == 0);
  CHECK_CONTAINS(work.refusal({"m", "out"}), "log");
}

TEST_CASE("a lone file gets its companions on request or is said to have no config") {
  const Work work;
  work.write("m/tokenizer.json", "{}");
  work.write("step.safetensors", stale);
  CHECK_CONTAINS(work.convert({"step.safetensors", "bare"}), "gets no config.json");
  CHECK(work.files("bare") == Names{"model.safetensors"});
  work.convert({"step.safetensors", "out", "--companions", "m"});
  CHECK(work.files("out") == Names{"config.json", "model.safetensors", "tokenizer.json"});
  CHECK((work.read("out/model.safetensors") == work.read("bare/model.safetensors")));
}

TEST_CASE("a folder with no config does not take its subfolders along") {
  const Work work;
  work.write("lone.safetensors", weights);
  CHECK_CONTAINS(work.convert({".", "out"}), "has no config: 'm/'");
  CHECK(work.files("out") == Names{"model.safetensors"});
}

TEST_CASE("the weights get the stem that their library looks for") {
  const Work work;
  work.write("peft/adapter_config.json", "{}");
  work.convert({"m/model.safetensors", "peft/adapter_model.bin"});
  work.convert({"peft", "a"});
  CHECK(work.files("a") == Names{"adapter_config.json", "adapter_model.safetensors"});
  work.write("full.safetensors", weights);
  work.convert({"full.safetensors", "b", "--companions", "peft"});
  CHECK(work.files("b") == Names{"model.safetensors"});
  work.write("unet/config.json", R"({"_class_name": "UNet2DModel"})");
  work.convert({"full.safetensors", "c", "--companions", "unet", "--to", "pt"});
  CHECK(work.files("c") == Names{"config.json", "diffusion_pytorch_model.bin"});

  fs::rename(work / "m/model.safetensors", work / "m/model.fp16.safetensors");
  work.convert({"m", "d", "--max-shard-size", "24"});
  CHECK(work.files("d") == Names{"config.json", "model.fp16-00001-of-00002.safetensors",
                                 "model.fp16-00002-of-00002.safetensors", "model.safetensors.index.fp16.json"});
  CHECK(work.findings("d").empty());
  CHECK_CONTAINS(work.convert({"d", "e", "--dtype", "bf16"}), "keeps its variant's name, but now holds bfloat16");
}

TEST_CASE("after a cast only the dtypes in the config change") {
  const auto config = [](const std::string& type) {
    return "{\r\n\t\"torch_dtype\" : \"" + type + "\",\r\n\t\"limit\": [1e-05, Infinity, \"\\u00e9}\"], \"dtype\":\"" +
           type + R"(", "text_config": {"dtype": ")" + type +
           R"(", "torch_dtype": null}, "encoder": {"model_type": "t", "dtype": ")" + type +
           R"("}, "cache": {"dtype": "float32"}, "quantization_config": {"kv_config": {"dtype": "float32"}}})";
  };
  const Work work{config("float32")};
  CHECK_CONTAINS(work.convert({"m", "out", "--dtype", "bf16"}), "set the dtype in 'config.json' to bfloat16");
  CHECK(work.read("out/config.json") == config("bfloat16"));
}

TEST_CASE("a config or an index that Windows saved is read") {
  const auto utf16 = [](const std::string& ascii) {
    std::string bytes = "\xFF\xFE";
    for (const char letter : ascii) bytes += {letter, '\0'};
    return bytes;
  };
  const Work work{utf16(R"({"dtype": "float32"})")};
  work.convert({"m", "half", "--dtype", "f16"});
  CHECK(work.read("half/config.json") == R"({"dtype": "float16"})");
  CHECK_CONTAINS(work.convert({"m", "out", "--max-shard-size", "24"}), "save it as plain UTF-8");
  const std::string index =
      work.write("out/model.safetensors.index.json", utf16(work.read("out/model.safetensors.index.json")));
  CHECK_CONTAINS(ferry_ok({"inspect", index}).out, "total: 2 tensors");
  CHECK_CONTAINS(work.findings("out"), "byte order mark");
}

TEST_CASE("a broken config is copied with a warning") {
  const Work work{R"({"dtype": "float32",})"};
  CHECK_CONTAINS(work.convert({"m", "out", "--dtype", "f16"}), "warning: the config was not checked");
  CHECK(work.read("out/config.json") == work.read("m/config.json"));
  CHECK_CONTAINS(work.findings("out"), "cannot read 'config.json'");
}

TEST_CASE("transformers_weights picks the weights and does not go stale") {
  const Work work{"{\n  \"transformers_weights\": \"tuned.safetensors\",\n  \"n\": 1\n}"};
  CHECK_CONTAINS(work.findings("m"), "'transformers_weights', which is missing");
  work.write("m/tuned.safetensors", stale);
  CHECK_CONTAINS(work.findings("m"), "'tuned.safetensors' shadows 'model.safetensors'");
  work.convert({"m", "out"});
  CHECK(work.files("out") == Names{"config.json", "model.safetensors"});
  CHECK(work.read("out/config.json") == "{\n  \"n\": 1\n}");
  CHECK(work.read("out/model.safetensors").ends_with(stale.substr(stale.size() - 48)));
}

TEST_CASE("a stale tie flag cannot destroy a trained head") {
  const Work work{R"({"text_config": {"tie_word_embeddings": true}})"};
  work.write("m/model.safetensors", matrices({{"model.embed_tokens.weight", 1}, {"lm_head.weight", 1}}));
  CHECK(work.findings("m").empty());
  CHECK(work.convert({"m", "equal"}).empty());

  work.write("m/model.safetensors", matrices({{"model.embed_tokens.weight", 1}, {"lm_head.weight", 2}}));
  CHECK_CONTAINS(work.findings("m"), "'lm_head.weight' differs from 'model.embed_tokens.weight'");
  CHECK_CONTAINS(work.convert({"m", "out"}), "warning: 'config.json' has tie_word_embeddings true");
  CHECK(work.read("out/config.json") == R"({"text_config": {"tie_word_embeddings": false}})");
  CHECK(work.findings("out").empty());
}

TEST_CASE("a head that may be random is pointed out where the class is unknown") {
  const auto config = [](const std::string& model_class) {
    return R"({"tie_word_embeddings": false, "architectures": [")" + model_class + "\"]}";
  };
  const Work work{config("ToyForCausalLM")};
  work.write("m/model.safetensors", matrices({{"model.embed_tokens.weight", 1}, {"model.layers.0.up.weight", 2}}));
  CHECK_CONTAINS(work.convert({"m", "out"}), "loaders may make a random one");
  SUBCASE("but a classifier needs none") { work.write("m/config.json", config("ToyForSequenceClassification")); }
  SUBCASE("but it may have another name") {
    work.write("m/model.safetensors", matrices({{"tok_embeddings.weight", 1}, {"output.weight", 2}}));
  }
  CHECK(work.convert({"m", "again"}).empty());
}

TEST_CASE("stale weights in the destination never shadow the new ones") {
  const Work work;
  Names arguments{"m", "out"};
  Names expected{"config.json", "model.safetensors"};
  SUBCASE("a single file before shards") {
    work.write("out/model.safetensors", stale);
    arguments.insert(arguments.end(), {"--max-shard-size", "24"});
    expected = {"config.json", "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors",
                "model.safetensors.index.json"};
  }
  SUBCASE("safetensors before torch") {
    work.convert({"m", "out", "--max-shard-size", "24"});
    arguments.insert(arguments.end(), {"--to", "pt"});
    expected.back() = "pytorch_model.bin";
  }
  SUBCASE("shards that lost their index") { work.write("out/model-00002-of-00007.safetensors", stale); }
  const Names before = work.files("out");
  CHECK_CONTAINS(work.refusal(arguments), "pass --force");
  CHECK(work.files("out") == before);
  arguments.emplace_back("--force");
  work.convert(arguments);
  CHECK(work.files("out") == expected);
}

TEST_CASE("a folder converts within itself") {
  const Work work;
  work.write("m/tokenizer.json", "{}");
  CHECK_CONTAINS(work.refusal({"m", "m", "--to", "pt", "--force"}), "is the source");
  work.convert({"m", "old", "--to", "pt"});
  SUBCASE("without replacing anything") {
    CHECK_CONTAINS(work.convert({"old", "old"}), "keeps its other weights, 'pytorch_model.bin'");
    CHECK(work.findings("old").empty());
  }
  SUBCASE("and its config follows a cast") {
    CHECK_CONTAINS(work.refusal({"old", "old", "--dtype", "f16"}), "config.json' already exists");
    work.convert({"old", "old", "--dtype", "f16", "--force"});
    CHECK_CONTAINS(work.read("old/config.json"), "float16");
    CHECK_CONTAINS(work.findings("old"), "'model.safetensors' shadows 'pytorch_model.bin', whose tensor 'a' differs");
  }
  CHECK(work.files("old") == Names{"config.json", "model.safetensors", "pytorch_model.bin", "tokenizer.json"});
}

TEST_CASE("a config in the destination is replaced by force or else made to fit") {
  const Work work;
  work.write("out/config.json", R"({"dtype": "float64", "transformers_weights": "old.safetensors"})");
  work.write("out/old.safetensors", stale);
  CHECK_CONTAINS(work.refusal({"m", "out"}), "config.json' already exists");
  CHECK(work.convert({"m/model.safetensors", "out", "--dtype", "f16", "--force"}).find("no config") ==
        std::string::npos);
  CHECK(work.read("out/config.json") == R"({"dtype": "float16"})");
  work.convert({"m", "out", "--force"});
  CHECK(work.read("out/config.json") == work.read("m/config.json"));
}

TEST_CASE("an index and shards that disagree are found") {
  const Work work;
  work.convert({"m", "s", "--max-shard-size", "24"});
  CHECK(work.findings("s").empty());
  SUBCASE("a tensor in two shards") {
    work.write("s/model-00002-of-00002.safetensors", stale);
    CHECK_CONTAINS(work.findings("s"),
                   "tensor 'a' is in two shards, 'model-00001-of-00002.safetensors' and 'model-00002");
  }
  SUBCASE("a single file that shadows the index") {
    work.write("s/model.safetensors", weights);
    CHECK_CONTAINS(work.findings("s"), "the first shadows the second");
  }
  SUBCASE("a shard of an earlier save") {
    work.write("s/model-00003-of-00003.safetensors", stale);
    CHECK_CONTAINS(work.findings("s"), "no index lists 'model-00003-of-00003.safetensors'");
  }
  SUBCASE("an absent shard") {
    work.remove("s/model-00002-of-00002.safetensors");
    CHECK_CONTAINS(work.findings("s"), "is missing");
  }
}

TEST_CASE("a report never takes the place of a file that was just written") {
  const Work work;
  for (const std::string name : {"model.safetensors", "config.json"}) {
    CHECK_CONTAINS(work.refusal({"m", "out/", "--report", "out/" + name}), "now a file of the checkpoint");
    CHECK(work.findings("out").empty());
    CHECK(work.read("out/config.json") == work.read("m/config.json"));
    work.remove("out");
  }
  work.convert({"m", "out/", "--report", "out/report.json"});
}

TEST_CASE("a config and weights that disagree on quantising are refused") {
  const Work work;
  const auto quantised = [&](const std::string& name, const std::string& type, const std::string& other) {
    const std::string shape = type == "I32" ? "[1,1]" : "[2,2]";
    work.write("q/model.safetensors",
               safetensors_bytes("{\"" + other + R"(":{"dtype":"F32","shape":[],"data_offsets":[0,4]},")" + name +
                                     R"(":{"dtype":")" + type + R"(","shape":)" + shape + R"(,"data_offsets":[4,8]}})",
                                 bytes_of<float>({2}) + "8888"));
  };
  std::string method;
  SUBCASE("FP8") {
    method = "fp8";
    quantised("q.weight", "F8_E4M3", "q.weight_scale_inv");
  }
  SUBCASE("GPTQ") {
    method = "gptq";
    quantised("q.qweight", "I32", "q.scales");
  }
  SUBCASE("bitsandbytes") {
    method = "bitsandbytes";
    quantised("q.weight", "U8", "q.weight.quant_state.bitsandbytes__nf4");
  }
  work.write("q/config.json", R"({"quantization_config": {"quant_method": ")" + method + "\"}}");
  CHECK(work.convert({"q", "same"}).empty());
  CHECK(work.findings("same").empty());
  CHECK_CONTAINS(work.refusal({"q", "bare", "--companions", "m"}), "the weights are quantised");
  work.convert({"q", "bare", "--companions", "m", "--partial"});
  CHECK_CONTAINS(work.findings("bare"), "has no quantization_config");
  work.write("bare/quantize_config.json", "{}");
  CHECK(work.findings("bare").empty());
  CHECK_CONTAINS(work.refusal({"m", "plain", "--companions", "q"}), "--config quantization_config=;");
  work.convert({"m", "plain", "--companions", "q", "--partial"});
  CHECK_CONTAINS(work.findings("plain"), "no weight is stored that way");

  quantised("q.weight", "F8_E4M3", "q.bias");
  work.write("q/config.json", "{}");
  CHECK(work.findings("q").empty());
  work.write("m/config.json", R"({"quantization_config": {"quant_method": "compressed-tensors", "format": "dense"}})");
  CHECK(work.findings("m").empty());
}

TEST_CASE("names that the companions' model does not have are refused") {
  const Work work;
  work.write("m/model.safetensors", matrices({{"model.a", 1}, {"model.b", 2}}));
  work.write("light.safetensors", matrices({{"model.model.a", 1}, {"model.model.b", 2}}));
  work.write("short.safetensors", weights);
  work.write("other.safetensors", matrices({{"x", 1}}));
  std::string base = "m";
  SUBCASE("by a header") {}
  SUBCASE("by an index") { work.convert({"m", base = "s", "--max-shard-size", "24"}); }
  CHECK_CONTAINS(work.refusal({"light.safetensors", "a", "--companions", base}), "try --strip-prefix model.;");
  CHECK_CONTAINS(work.refusal({"short.safetensors", "b", "--companions", base}), "try --add-prefix model.;");
  CHECK_CONTAINS(work.refusal({"other.safetensors", "c", "--companions", base}), "it lacks 2 tensors");
  const std::string said = work.convert({"light.safetensors", "d", "--companions", base, "--strip-prefix", "model."});
  CHECK(said.find("warning") == std::string::npos);
  work.write("m/model.safetensors", "version https://git-lfs");
  work.convert({"light.safetensors", "e", "--companions", "m"});
}

TEST_CASE("tokenizer and template files that only the destination has are pointed out") {
  const Work work;
  for (const std::string name : {"chat_template.jinja", "tokenizer.json", "notes.txt", "older/vocab.json"})
    work.write("out/" + name, "old");
  CHECK_CONTAINS(work.convert({"m", "out"}),
                 "warning: the folder keeps 'chat_template.jinja', 'tokenizer.json', which");
  CHECK(work.convert({"m/model.safetensors", "out", "--force"}) == "note: replaced 'model.safetensors'\n");
}

TEST_CASE("weights need the config of their own family") {
  const Work work;
  work.write("peft/adapter_config.json", "{}");
  work.write("peft/adapter_model.safetensors", weights);
  CHECK(work.convert({"peft", "a"}).empty());
  CHECK_CONTAINS(work.convert({"peft", "b", "--companions", "m"}), "warning: the folder gets no adapter_config.json");
  CHECK_CONTAINS(work.convert({"m", "c", "--companions", "peft"}), "warning: the folder gets no config.json");
}

/// Its folder "p" is a diffusers pipeline.
struct Pipeline : Work {
  Pipeline() {
    write("p/model_index.json", "{}");
    write("p/scheduler/scheduler_config.json", "{}");
    write("p/single-file.safetensors", stale);
    write("p/unet/config.json", R"({"_class_name": "UNet2DModel"})");
    write("p/unet/diffusion_pytorch_model.safetensors", weights);
    write("p/unet/diffusion_pytorch_model.non_ema.safetensors", stale);
    convert({"m", "p/text_encoder", "--to", "pt"});
  }
};

TEST_CASE("a diffusers folder converts component by component") {
  const Pipeline work;
  const std::string listing = ferry_ok({"inspect", work / "p"}).out;
  for (const char* name : {"\ntext_encoder.a ", "\nunet.b ", "\nunet@non_ema.b "}) CHECK_CONTAINS(listing, name);

  CHECK_CONTAINS(work.convert({"p", "out", "--dtype", "f16"}), "left out other weights: 'single-file.safetensors'\n");
  CHECK(work.files("out") == Names{"model_index.json", "scheduler/scheduler_config.json", "text_encoder/config.json",
                                   "text_encoder/model.safetensors", "unet/config.json",
                                   "unet/diffusion_pytorch_model.non_ema.safetensors",
                                   "unet/diffusion_pytorch_model.safetensors"});
  work.convert({"p/text_encoder", "alone", "--dtype", "f16"});
  work.convert({"p/unet/diffusion_pytorch_model.non_ema.safetensors", "alone.safetensors", "--dtype", "f16"});
  CHECK(work.read("out/text_encoder/config.json") == work.read("alone/config.json"));
  CHECK((work.read("out/text_encoder/model.safetensors") == work.read("alone/model.safetensors")));
  CHECK((work.read("out/unet/diffusion_pytorch_model.non_ema.safetensors") == work.read("alone.safetensors")));
}

TEST_CASE("a diffusers folder goes through shards of any format and replaces an old one") {
  const Pipeline work;
  const auto flat = [&](const char* folder) { return ferry_ok({"convert", work / folder, "-", "--to", "npz"}).out; };
  for (const char* format : {"safetensors", "pt", "mega", "safetensors"}) {
    work.convert({"p", "out", "--to", format, "--max-shard-size", "24", "--force"});
    CHECK((flat("out") == flat("p")));
  }
  CHECK(work.findings("out").empty());
}

TEST_CASE("a diffusers folder is published whole or not at all") {
  const Pipeline work;
  work.write("p/vae/diffusion_pytorch_model.safetensors", matrices({{"a", 1e30F}}));
  CHECK_CONTAINS(work.refusal({"p", "out", "--dtype", "f16"}), "tensor 'a'");
  CHECK(work.names() == Names{"m", "p"});
}

TEST_CASE("an adapter folds into a diffusers folder and leaves no stale variant") {
  const Pipeline work;
  work.write("p/unet/diffusion_pytorch_model.safetensors", matrices({{"to_q.weight", 1}}));
  work.write("lora.safetensors", matrices({{"unet.to_q.diff", 2}}));
  CHECK_CONTAINS(work.refusal({"p", "out", "--lora", "lora.safetensors"}), "'non_ema' would keep the old ones");
  work.convert({"p", "out", "--lora", "lora.safetensors", "--exclude", "*@*", "--report", "report.json"});
  CHECK(work.names("out/unet") == Names{"config.json", "diffusion_pytorch_model.safetensors"});
  CHECK(work.read("out/unet/diffusion_pytorch_model.safetensors").ends_with(bytes_of(std::vector<float>(6, 3))));
  CHECK_CONTAINS(work.read("report.json"), R"("files":["unet/diffusion_pytorch_model.safetensors"])");
}

TEST_CASE("a component that is dequantised loses its quantization_config") {
  const Pipeline work;
  work.write("p/transformer/config.json", R"({"dtype": "bfloat16", "quantization_config": {"quant_method": "fp8"}})");
  work.write("p/transformer/diffusion_pytorch_model.safetensors",
             safetensors_bytes(R"({"q.weight_scale":{"dtype":"F32","shape":[],"data_offsets":[0,4]},)"
                               R"("q.weight":{"dtype":"F8_E4M3","shape":[2,2],"data_offsets":[4,8]}})",
                               bytes_of<float>({2}) + "8888"));
  work.convert({"p", "out", "--dtype", "f32"});
  CHECK(work.read("out/transformer/config.json") == R"({"dtype": "float32"})");
}

TEST_CASE("a diffusers folder that lacks a part is loud") {
  const Pipeline work;
  CHECK_CONTAINS(work.refusal({"p", "out", "--root", "unet"}), "to convert one component, name its subfolder");
  work.remove("p/text_encoder/pytorch_model.bin");
  CHECK_CONTAINS(work.findings("p"), "'text_encoder/' has a config and no weights");
  CHECK_CONTAINS(work.convert({"p", "out"}), "warning: the component 'text_encoder/' gets no weights");
}

}  // namespace
}  // namespace ferry::test
