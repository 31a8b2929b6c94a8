// Files, names and values as people, editors and Windows make them give what the clean ones do.
#include "support/command.hpp"
#include "support/library.hpp"

namespace ferry::test {
namespace {

namespace fs = std::filesystem;

const std::string small = fixture("small.safetensors");

/// Of ASCII text.
std::string widened(std::string_view text, bool is_big_endian = false) {
  std::string bytes;
  for (const char letter : text) bytes += is_big_endian ? std::string{'\0', letter} : std::string{letter, '\0'};
  return bytes;
}

/// Commands run in it.
struct Work : TempDir {
  Outcome ok(const Names& arguments) const { return ferry_ok(arguments, {path()}); }
  std::string fails(const Names& arguments) const { return ferry_fails(arguments, {path()}); }
  std::string read(const std::string& name) const { return read_file(*this / name); }

  /// Runs `test` with the file saved in each way.
  void in_each_saving(const std::string& name, const std::function<void()>& test) const {
    std::string text;
    for (const char letter : read(name) + '\n') text += letter == '\n' ? "\r\n" : std::string{letter};
    for (const std::string& bytes :
         {text, "\xEF\xBB\xBF" + text, "\xFF\xFE" + widened(text), "\xFE\xFF" + widened(text, true)}) {
      INFO(name, " starting with ", hex(bytes.substr(0, 4)));
      write(name, bytes);
      test();
    }
    write(name, widened(text));
  }
};

constexpr const char* unmarked = "neither UTF-8 nor UTF-16 with a byte order mark";

std::string vector_of(const std::string& name, const std::vector<float>& values) {
  return safetensors_bytes(concat("{\"", name, R"(":{"dtype":"F32","shape":[)", values.size(),
                                  R"(],"data_offsets":[0,)", 4 * values.size(), "]}}"),
                           bytes_of(values));
}

TEST_CASE("ordinary files: an index as Windows saves it") {
  for (const std::string format : {"safetensors", "mega"}) {
    const Work work;
    work.ok({"convert", small, "m", "--to", format, "--max-shard-size", "32"});
    const std::string index = "m/model." + format + ".index.json";
    work.in_each_saving(index, [&] {
      work.ok({"diff", small, index});
      work.ok({"diff", small, "m"});
      work.ok({"convert", small, "like", "--layout-like", index, "--force"});
      CHECK(work.names("like") == Names{"model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors",
                                        "model.safetensors.index.json"});
    });
    CHECK_CONTAINS(work.fails({"inspect", index}), unmarked);
    CHECK_CONTAINS(work.fails({"convert", small, "other", "--layout-like", index}), unmarked);
    work.ok({"convert", small, "m", "--to", format, "--max-shard-size", "1", "--force"});
    CHECK(work.names("m").size() == 4);
  }
}

TEST_CASE("ordinary files: a config and a tokenizer as Windows saves them") {
  const Work work;
  work.write("m/model.safetensors", vector_of("w", {1, 2}));
  work.write("m/config.json", "{\n  \"model_type\": \"toy\"\n}");
  work.write("m/tokenizer.json", R"({"model": {"type": "BPE", "vocab": {"a": 0, "b": 1}, "merges": []}})");
  const auto as_mega = [&] { return work.ok({"convert", "m", "-", "--to", "mega"}).out; };
  const std::string clean = as_mega();
  CHECK(clean.find("toy") != std::string::npos);
  for (const std::string name : {"m/config.json", "m/tokenizer.json"}) {
    const std::string original = work.read(name);
    work.in_each_saving(name, [&] { CHECK((as_mega() == clean)); });
    CHECK_CONTAINS(work.ok({"convert", "m", "out.mega", "--force"}).err, unmarked);
    work.write(name, original);
  }
}

TEST_CASE("ordinary files: an adapter's config as Windows saves it") {
  const Work work;
  work.write("base.safetensors", safetensors_bytes(R"({"q.weight":{"dtype":"F32","shape":[1,1],"data_offsets":[0,4]}})",
                                                   bytes_of<float>({1})));
  work.write(
      "lora/adapter_model.safetensors",
      safetensors_bytes(R"({"base_model.model.q.lora_A.weight":{"dtype":"F32","shape":[1,1],"data_offsets":[0,4]},)"
                        R"("base_model.model.q.lora_B.weight":{"dtype":"F32","shape":[1,1],"data_offsets":[4,8]}})",
                        bytes_of<float>({2, 3})));
  work.write("lora/adapter_config.json", "{\n  \"peft_type\": \"LORA\",\n  \"r\": 1,\n  \"lora_alpha\": 4\n}");
  const Names fold{"convert", "base.safetensors", "-", "--to", "safetensors", "--lora", "lora"};
  work.in_each_saving("lora/adapter_config.json", [&] { CHECK(work.ok(fold).out.ends_with(bytes_of<float>({25}))); });
  CHECK_CONTAINS(work.fails(fold), unmarked);
}

TEST_CASE("ordinary files: a pipeline's index as Windows saves it") {
  const Work work;
  work.write("p/model_index.json", "{\n  \"unet\": [\"diffusers\", \"UNet\"]\n}");
  work.write("p/unet/config.json", R"({"_class_name": "UNet"})");
  work.write("p/unet/diffusion_pytorch_model.safetensors", vector_of("w", {1}));
  work.in_each_saving("p/model_index.json", [&] {
    CHECK_CONTAINS(work.ok({"inspect", "p"}).out, "unet.w");
    work.ok({"convert", "p", "out", "--force"});
    CHECK(work.read("out/model_index.json") == work.read("p/model_index.json"));
  });
}

TEST_CASE("ordinary files: ZeRO's 'latest' and a Hub cache's reference as Windows saves them") {
  const Work work;
  fs::copy(fixture("zero/stage2"), work / "z", fs::copy_options::recursive);
  work.in_each_saving("z/latest", [&] { work.ok({"diff", "z", fixture("zero/stage2")}); });
  CHECK_CONTAINS(work.fails({"inspect", "z"}), unmarked);

  work.write("repo/snapshots/c0ffee/model.safetensors", read_file(small));
  work.write("repo/refs/main", "c0ffee");
  work.in_each_saving("repo/refs/main", [&] { work.ok({"diff", "repo", small}); });
}

TEST_CASE("ordinary files: a plugin's manifest as Windows saves it") {
  const Work work;
  fs::copy(built("test-plugins/deferred"), work / "plugins");
  const Names list{"plugins", "--plugin", work / "plugins"};
  const std::string manifest = work.read("plugins/deferred.json");
  work.in_each_saving("plugins/deferred.json", [&] { CHECK_CONTAINS(work.ok(list).out, "no-argparse"); });
  CHECK_CONTAINS(work.ok(list).err, unmarked);
  work.write("plugins/deferred.json", replaced(manifest, "policy", "Policy"));
  CHECK_CONTAINS(work.ok(list).err, "'no-argparse' is of plugin kind 'Policy'");
}

TEST_CASE("ordinary files: upper-case suffixes") {
  const Work work;
  for (const std::string suffix : {"SAFETENSORS", "PT", "Pth", "MEGA"}) {
    CAPTURE(suffix);
    work.ok({"convert", small, "upper/OUT." + suffix});
    work.ok({"convert", small, "lower/OUT." + lower_case(suffix)});
    CHECK((work.read("upper/OUT." + suffix) == work.read("lower/OUT." + lower_case(suffix))));
    work.ok({"diff", small, "upper/OUT." + suffix});
  }

  const Names sharded{"M-00001-of-00002.SAFETENSORS", "M-00002-of-00002.SAFETENSORS", "M.SAFETENSORS.INDEX.JSON"};
  work.ok({"convert", small, "m/M.SAFETENSORS.INDEX.JSON", "--max-shard-size", "1"});
  work.ok({"convert", small, "m/M.SAFETENSORS.INDEX.JSON", "--max-shard-size", "32", "--force"});
  CHECK(work.names("m") == sharded);
  work.write("m/config.json", "{}");
  work.ok({"convert", "m", "out", "--layout-like", "m"});
  work.ok({"diff", small, "out"});
  CHECK(work.names("out") == Names{"config.json", "model-00001-of-00002.safetensors",
                                   "model-00002-of-00002.safetensors", "model.safetensors.index.json"});

  work.write("single/MODEL.SAFETENSORS", read_file(small));
  work.write("single/config.json", "{}");
  work.ok({"convert", "single", "copy", "--to", "PT"});
  CHECK(work.names("copy") == Names{"config.json", "pytorch_model.bin"});
}

TEST_CASE("ordinary files: paths with spaces and colons and other scripts") {
  const Work work;
  const Ferry ferry;
  for (const std::string name :
       {"my model (1)", "run 12:30:05", "C:x", "epoch:2", "模型 модель نموذج 🤗"}) {
    CAPTURE(name);
    const std::string base = concat(name, '/', name, ".safetensors");
    work.write(base, vector_of("q.weight", {1, 2}));
    work.ok({"convert", base, concat(name, '/', name, ".pt.index.json")});
    CHECK(read_as<float>(ferry.open(work / name), "q.weight") == std::vector<float>{1, 2});

    const std::string adapter = "lora " + name;
    work.write(adapter, vector_of("q.diff", {4, 8}));
    const auto folded = [&](const std::string& typed) {
      work.ok({"convert", base, name + " out", "--lora", typed, "--force"});
      return read_as<float>(ferry.open(work / (name + " out")), "q.weight");
    };
    CHECK(folded(adapter) == std::vector<float>{5, 10});
    CHECK(folded(adapter + ":0.5") == std::vector<float>{3, 6});
    CHECK_CONTAINS(work.fails({"convert", base, "out.pt", "--lora", adapter + ":0,5"}), "PATH:0.5");
  }
}

TEST_CASE("ordinary files: sizes as people write them") {
  const Work work;
  // Of two tensors with `bytes` together: one file if they fit the limit, else two and an index.
  const auto planned = [&](const std::string& limit, std::uint64_t bytes) {
    const std::string header =
        concat(R"({"a":{"dtype":"U8","shape":[1],"data_offsets":[0,1]},"b":{"dtype":"U8","shape":[)", bytes - 1,
               R"(],"data_offsets":[1,)", bytes, "]}}");
    fs::resize_file(work.write("in.safetensors", safetensors_bytes(header)), 8 + header.size() + bytes);
    const Outcome outcome = run_ferry(
        {"convert", "in.safetensors", "out", "--dry-run", "--json", "--max-shard-size", limit}, {work.path()});
    return outcome.out + outcome.err;
  };
  const std::map<std::string, std::uint64_t> sizes{{"5GB", 5'000'000'000}, {"1.5GiB", 1'610'612'736},
                                                   {"500mb", 500'000'000}, {"2 kib", 2048},
                                                   {" 3M ", 3'000'000},    {"4096", 4096}};
  for (const auto& size : sizes) {
    INFO(size.first);
    if (size.second >= fs::space(work.path()).available) {
      MESSAGE("skipped ", size.first, ": even a dry run wants that much free space");
      continue;
    }
    CHECK_CONTAINS(planned(size.first, size.second), R"("file_count":1,)");
    CHECK_CONTAINS(planned(size.first, size.second + 1), R"("file_count":3,)");
  }
  for (const std::string wrong : {"1,5GB", "5GBB", "GB", "0", "nan", "1e30"})
    CHECK_CONTAINS(work.fails({"convert", small, "out", "--max-shard-size", wrong}), "is not a size");
}

TEST_CASE("ordinary files: dtypes as people write them") {
  const Work work;
  const Ferry ferry;
  const std::string source = work.write("in.safetensors", vector_of("w", {1, -2}));
  const std::string expected = bytes_of<std::uint16_t>({0x3F80, 0xC000});
  for (const std::string name : {"bf16", "bfloat16", "BF16", "BFloat16", "torch.bfloat16"}) {
    CAPTURE(name);
    CHECK(work.ok({"convert", source, "-", "--to", "safetensors", "--dtype", name}).out.ends_with(expected));
    CHECK(ferry.open(source).save_to_memory({.format = "safetensors", .dtype = name}).text().ends_with(expected));
    CHECK(read_bytes(edit(ferry.open(source), {.dtype = name}), "w") == expected);
  }
  CHECK_CONTAINS(work.fails({"convert", source, "out.pt", "--dtype", "bfloat"}), "choose from");
}

}  // namespace
}  // namespace ferry::test
