#include "ferry/json.hpp"
#include "support/command.hpp"
#include "support/made.hpp"

namespace ferry::test {
namespace {

/// A folder to convert "in.safetensors" in.
struct Job {
  Outcome convert(Names flags, const std::string& source = "in.safetensors") const {
    flags.insert(flags.begin(), {"convert", source, "out.safetensors", "--force"});
    return ferry_ok(flags, {dir.path()});
  }
  std::string refusal(Names flags, const std::string& source = "in.safetensors") const {
    flags.insert(flags.begin(), {"convert", source, "refused.safetensors"});
    std::string said = ferry_fails(flags, {dir.path()});
    CHECK_FALSE(std::filesystem::exists(dir / "refused.safetensors"));
    return said;
  }
  void save() const { made.save(dir / "in.safetensors", {.force = true}); }
  Checkpoint output() const { return ferry.open(dir / "out.safetensors"); }
  std::string_view dtype_of(const std::string& name) const {
    return standard_dtype(tensor_named(output(), name).dtype.name)->name;
  }

  TempDir dir;
  Ferry ferry;
  Made made{ferry};
};

/// "name: action action -> output in file", one to a line.
std::string account_in(const std::string& json) {
  const Value report = parse_json(json, UINT64_MAX);
  std::string lines;
  for (const Value& tensor : report.find("tensors")->items) {
    lines += tensor.find("name")->text + ':';
    for (const Value& action : tensor.find("actions")->items) lines += ' ' + action.text;
    if (const Value* cause = tensor.find("dropped_by")) {
      lines += concat(" by ", cause->text, '\n');
    } else {
      lines += concat(" -> ", tensor.find("output")->text, " in ", tensor.find("files")->items.at(0).text, '\n');
    }
  }
  return lines;
}

TEST_CASE("a wrapper prefix on every name is pointed out and can be stripped") {
  Job job;
  job.made.add("module._orig_mod.w", {1}).add("module._orig_mod.b", {2});
  job.save();
  CHECK_CONTAINS(job.convert({}).err, "pass --strip-prefix module._orig_mod.\n");
  CHECK_CONTAINS(job.convert({"--strip-prefix", "module."}).err, "pass --strip-prefix _orig_mod.\n");
  CHECK(job.convert({"--strip-prefix", "module.", "--strip-prefix", "_orig_mod."}).err.empty());
  CHECK(read_as<float>(job.output(), "b") == std::vector{2.0F});
  CHECK(ferry_ok({"convert", job.dir / "out.safetensors", job.dir / "ddp.pt", "--add-prefix", "module."}).err.empty());
  CHECK_CONTAINS(job.refusal({"--strip-prefix", "model."}), "matches no tensor");
  CHECK_CONTAINS(job.refusal({"--rename", "[wb]$=x"}), "names collide");
}

TEST_CASE("a wrapper around single layers is pointed out") {
  Job job;
  job.made.add("layers.0._orig_mod.w", {1}).add("norm", {2});
  job.save();
  CHECK_CONTAINS(job.convert({}).err, R"(pass --rename '\._orig_mod\.=.')");
  CHECK(job.convert({"--rename", R"(\._orig_mod\.=.)"}).err.empty());
  CHECK(read_as<float>(job.output(), "layers.0.w") == std::vector{1.0F});
}

TEST_CASE("nested weights are pointed out after a rename too") {
  const Job job;
  CHECK_CONTAINS(job.convert({"--rename", "weight=w"}, fixture("checkpoint.pt")).err, "pass --root model");
}

TEST_CASE("a blanket cast spares scales and the F32 tensors of a 16-bit model") {
  Job job;
  job.made.add("model.w", dtype::bf16, {8}).add("model.router", {1}).add("model.k_scale", dtype::bf16, {1});
  job.made.add("optim.moment", dtype::f32, {64}).add("optim.gate.e_score_correction_bias", {1});
  job.save();
  const std::string said = job.convert({"--dtype", "f16", "--exclude", "optim.*"}).err;
  CHECK(dtypes_of(job.output()) == "model.w:F16 model.router:F32 model.k_scale:BF16");
  CHECK_CONTAINS(said,
                 "1 tensor, as F32 in a mostly 16-bit checkpoint is deliberate (--cast-all overrides): 'model.router'");
  CHECK_CONTAINS(said, "precision (--cast-all overrides): 'model.k_scale'");
  CHECK_CONTAINS(said, "warning: F16 has far less range than BF16");

  job.convert({"--dtype", "bf16"});
  CHECK(job.dtype_of("model.router") == "BF16");
  CHECK(job.dtype_of("optim.gate.e_score_correction_bias") == "F32");
  job.convert({"--dtype", "f16", "--include", "model.*", "--cast-all", "--keep", "*.w"});
  CHECK(dtypes_of(job.output()) == "model.w:BF16 model.router:F16 model.k_scale:F16");
  job.convert({"--dtype", "f32"});
  CHECK(job.dtype_of("model.k_scale") == "F32");
}

TEST_CASE("an FP8 weight is never cast without its scale") {
  Job job;
  job.made.add("a.weight", dtype::f8_e4m3, {4, 4}, std::string(16, '\x38'));
  job.save();
  CHECK_CONTAINS(job.convert({"--dtype", "bf16"}).err, "warning: FP8 tensors without scales were not cast");
  CHECK(job.dtype_of("a.weight") == "F8_E4M3");
  job.made.save(job.dir / "model/");
  job.dir.write("model/config.json", R"({"quantization_config": {"weight_block_size": [2, 2]}})");
  CHECK_CONTAINS(job.refusal({"--dtype", "bf16"}, "model"), "no scale was found for the FP8 weights 'a.weight'");

  job.made.add("b.weight", dtype::f8_e4m3, {4, 4}, std::string(16, '\x38'));
  job.made.add("b.weight_scale_inv", dtype::f32, {1, 2}, bytes_of<float>({2, 2}));
  job.save();
  CHECK_CONTAINS(job.refusal({"--dtype", "bf16"}), "no scale was found for the FP8 weights 'a.weight'");
  CHECK(job.convert({"--dtype", "f32", "-o", "fp8-unscaled=cast", "--metadata", "k=v"}).err ==
        "note: dequantised 2 tensors from FP8\n");
  CHECK(read_as<float>(job.output(), "a.weight") == std::vector<float>(16, 1));
  CHECK(read_as<float>(job.output(), "b.weight") == std::vector<float>(16, 2));
  CHECK_CONTAINS(job.refusal({"--dtype", "bf16", "--exclude", "a.*", "--keep", "b.*"}), "which --dtype dequantises");
  job.made.save(job.dir / "model/", {.force = true});
  CHECK_CONTAINS(job.refusal({"--dtype", "bf16", "--exclude", "a.*"}, "model"),
                 "shape [1, 2] does not fit its shape [4, 4] in blocks of 2x2");
  job.made.add("b.weight_zero_point", {1});
  job.save();
  CHECK_CONTAINS(job.refusal({"--dtype", "bf16"}), "not known how 'b.weight_zero_point' applies");
  job.convert({});
  check_same_tensors(job.output(), job.ferry.open(job.dir / "in.safetensors"));
}

TEST_CASE("an unusual dtype does not break a cast") {
  Job job;
  job.made.add("w", dtype::bf16, {64}).add("double", dtype::f64, {1}, bytes_of<double>({1}));
  Names copied;
  for (const Dtype& type :
       {dtype::i64, dtype::u16, dtype::boolean, dtype::c64, dtype::f8_e8m0, dtype::f4, dtype::f6_e2m3}) {
    copied.emplace_back(type.name);
    job.made.add(copied.back(), type, {8}, random_bytes(byte_size(type, Shape{8}), 1));
  }
  job.save();
  job.convert({"--dtype", "bf16"});
  CHECK(read_as<std::uint16_t>(job.output(), "double") == std::vector<std::uint16_t>{0x3F80});
  for (const std::string& name : copied) {
    CHECK(job.dtype_of(name) == name);
    CHECK(read_bytes(job.output(), name) == read_bytes(job.made, name));
  }
}

TEST_CASE("saving again keeps the header's metadata and says which framework it is for") {
  const Job job;
  job.dir.write("in.safetensors", safetensors_bytes(R"({"__metadata__":{"licence":"mit","step":"1"},)"
                                                    R"("w":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}})",
                                                    "x"));
  job.convert({"--metadata", "step=2", "--metadata", "url=a?b=c", "--add-prefix", "m."});
  const std::string file = read_file(job.dir / "out.safetensors");
  for (const char* entry : {R"("licence":"mit")", R"("step":"2")", R"("url":"a?b=c")", R"("format":"pt")"})
    CHECK_CONTAINS(file, entry);
}

TEST_CASE("the same input and edits give the same bytes on every run") {
  Job job;
  const std::string codes = random_bytes(300 * 700, 1);
  job.made.add("w.weight", dtype::f8_e4m3fnuz, {300, 700}, codes)
      .add("w.weight_scale", dtype::f8_e8m0, {3, 6}, std::string(18, '\x7e'));
  job.made.add("embed", {1, 2}).tie("head");
  for (char key = 'a'; key <= 'z'; ++key) job.made.set_metadata({&key, 1}, Value::string("v"));
  job.save();
  const auto bytes_with = [&](const char* threads, const char* memory) {
    job.convert({"--dtype", "bf16", "--tied", "drop", "--rename", "^w=x", "--metadata", "0=1", "--threads", threads,
                 "--memory", memory});
    return read_file(job.dir / "out.safetensors");
  };
  const std::string first = bytes_with("1", "48MiB");
  CHECK(first.size() > 2 * codes.size());
  CHECK((bytes_with("1", "48MiB") == first));
  CHECK((bytes_with("5", "100KiB") == first));
}

TEST_CASE("--tied drop gives shards that verify and that open with every name") {
  Job job;
  job.made.add("lm_head.weight", {1, 2}).tie("model.embed_tokens.weight").add("w", {3}).save(job.dir / "model/");
  job.dir.write("model/config.json", R"({"tie_word_embeddings": true})");
  ferry_ok({"convert", "model", "out/", "--tied", "drop", "--max-shard-size", "8B"}, {job.dir.path()});
  CHECK(read_file(job.dir / "out/model.safetensors.index.json").find("lm_head") == std::string::npos);
  ferry_ok({"verify", job.dir / "out"});
  ferry_ok({"diff", job.dir / "model", job.dir / "out"});
}

TEST_CASE("--tied drop refuses to leave a model with a random head") {
  Job job;
  job.made.add("lm_head.weight", {1}).tie("model.embed_tokens.weight").save(job.dir / "model/");
  job.dir.write("model/config.json", "{\n  \"tie_word_embeddings\" : false\n}");
  CHECK_CONTAINS(job.refusal({"--tied", "drop"}, "model"), "does not have tie_word_embeddings true");
  CHECK_CONTAINS(job.refusal({"--tied", "both"}, "model"), "choose from 'keep', 'drop'");
}

TEST_CASE("--report accounts for every input tensor and --dry-run for the same without writing") {
  Job job;
  job.made.add("net.ids", dtype::i32, {4}).add("net.embed", dtype::bf16, {8}).tie("net.head").add("net.junk", {1});
  job.made.add("net.q.weight", dtype::f8_e4m3, {8}).add("net.q.weight_scale", {1}).add("optim.m", {1});
  job.made.save(job.dir / "in.pt");
  Names flags{"convert", "in.pt",  "out/", "--root",           "net", "--exclude", "junk", "--dtype",
              "f16",     "--tied", "drop", "--max-shard-size", "32B", "--dry-run"};
  const RunOptions here{job.dir.path()};
  const std::string plan = ferry_ok(flags, here).out;
  CHECK_CONTAINS(plan, "net.embed           embed     BF16 -> F16     16 B  renamed, cast");
  CHECK_CONTAINS(plan, "dropped by root");
  CHECK_CONTAINS(plan, "would write 3 tensors");
  CHECK(job.dir.names() == Names{"in.pt"});

  flags.insert(flags.end() - 1, {"--report", "-"});
  const std::string planned = ferry_ok(flags, here).out;
  flags.pop_back();
  flags.back() = "logs/report.json";
  ferry_ok(flags, here);
  CHECK(read_file(job.dir / "logs/report.json") == planned);
  CHECK(account_in(planned) ==
        "net.ids: renamed -> ids in model-00001-of-00002.safetensors\n"
        "net.embed: renamed cast -> embed in model-00001-of-00002.safetensors\n"
        "net.head: tied -> embed in model-00001-of-00002.safetensors\n"
        "net.junk: dropped by selection\n"
        "net.q.weight: renamed dequantised -> q.weight in model-00002-of-00002.safetensors\n"
        "net.q.weight_scale: dropped by dequantise\n"
        "optim.m: dropped by root\n");
  const Value report = parse_json(planned, UINT64_MAX);
  CHECK(report.find("files")->items.size() == job.dir.names("out").size());
  for (const Value& file : report.find("files")->items)
    CHECK(read_file(job.dir / ("out/" + file.find("name")->text)).size() == file.find("bytes")->bits);

  const std::string plain = account_in(ferry_ok({"convert", "in.pt", "copy.pt", "--report", "-"}, here).out);
  CHECK_CONTAINS(plain, "net.embed: copied -> net.embed in copy.pt\nnet.head: tied -> net.head in copy.pt\n");
  const Value json = parse_json(ferry_ok({"convert", "in.pt", "new.pt", "--dry-run", "--json"}, here).out, UINT64_MAX);
  CHECK(json.find("report")->find("input_count")->bits == 7);
}

TEST_CASE("a report never takes the place of another file") {
  Job job;
  job.made.add("w", {1});
  job.save();
  CHECK_CONTAINS(job.refusal({"--report", "in.safetensors"}), "is no earlier report");
  CHECK_CONTAINS(job.refusal({"--report", "./refused.safetensors"}), "the checkpoint goes there");
  CHECK_CONTAINS(job.refusal({"--report", "in.safetensors/r.json"}), "a file is in the way");
  CHECK_CONTAINS(job.refusal({"--report", "."}), "it is a folder");
  job.convert({"--report", "r.json"});
  job.convert({"--report", "r.json", "--dtype", "f16"});
  CHECK(account_in(read_file(job.dir / "r.json")) == "w: cast -> w in out.safetensors\n");
}

TEST_CASE("a flag that would have no effect is an error") {
  Job job;
  job.made.add("w", {1, 2});
  job.save();
  CHECK_CONTAINS(job.refusal({"--ranks", "2"}), "--ranks has no effect on one file");
  CHECK_CONTAINS(job.refusal({"--split", "*=0"}), "--split has no effect on one file");
  CHECK_CONTAINS(job.refusal({"--layout-like", "index.json"}), "--layout-like has no effect on one file");
  CHECK_CONTAINS(job.refusal({"--skip-unmatched"}), "no effect without --lora");
  CHECK_CONTAINS(job.refusal({"--on-overflow", "saturate"}), "no effect without a cast");
}

TEST_CASE("--lora tells a strength from a colon in the path") {
  Job job;
  job.made.add("w", {1});
  job.save();
  CHECK_CONTAINS(job.refusal({"--lora", "a:b.safetensors"}), "cannot open 'a:b.safetensors'");
  CHECK_CONTAINS(job.refusal({"--lora", "a:b.safetensors:-0.5"}), "cannot open 'a:b.safetensors'");
  job.dir.write("step:0", "no adapter");
  CHECK_CONTAINS(job.refusal({"--lora", "step:0"}), "cannot open 'step:0'");
  CHECK_CONTAINS(job.refusal({"--lora", "step:inf"}), "a strength must be finite");
  job.convert({"--lora", "absent:0"});
  check_same_tensors(job.output(), job.made);
}

}  // namespace
}  // namespace ferry::test
