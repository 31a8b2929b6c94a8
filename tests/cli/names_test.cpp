// Names from a file stay text, and choose no path. tests/interop/test_names.py has what the real readers make of them.
#include "support/command.hpp"
#include "support/made.hpp"

namespace ferry::test {
namespace {

using namespace std::string_literals;
namespace fs = std::filesystem;

// A colour, a title, a return, a forged line, C1's CSI, a direction override and an isolate.
const std::string controls =
    "\x1b[31m\x1b]0;title\a\r\nerror: forged\xc2\x9b\xe2\x80\xae\xe2\x81\xa6\x7f\"'";  // NOLINT(misc-misleading-bidirectional)

void check_harmless(const Names& arguments) {
  CAPTURE(quote_some(arguments, 9));
  for (const bool as_json : {false, true}) {
    Names all = arguments;
    if (as_json) all.emplace_back("--json");
    const Outcome outcome = run_ferry(all);
    const std::string shown = outcome.out + outcome.err;
    CHECK_CONTAINS(shown, "title");
    for (const std::string_view line : split(shown, '\n')) {
      CHECK_MESSAGE((printable(line) == line && !line.starts_with("error: forged")), printable(line));
    }
  }
}

std::string json_of(std::string_view text) {
  std::string json;
  append_json_string(json, text);
  return json;
}

std::string pickled(const std::string& text) {
  return concat('X', bytes_of<std::uint32_t>({std::uint32_t(text.size())}), text);
}

TEST_CASE("names: no verb lets a name or a value reach the terminal as it is") {
  const TempDir dir;
  const Ferry ferry;
  const float nan = std::numeric_limits<float>::quiet_NaN();
  Made made{ferry};
  made.add(controls + "\0.w"s, {nan}).tie(controls + ".tied");
  made.add_tensor({"placed", dtype::f32, Shape{}, controls}, &nan);
  made.set_metadata(controls, Value::string(controls));
  const std::string path = dir / "a.pt";
  made.save(path);
  // No writer takes a name that is not UTF-8.
  const std::string invalid =
      dir.write("invalid.gguf", replaced(read_file(fixture("plain.gguf")), "general.architecture",
                                         "title\xff\x9b\xc0\x1b.rchitecture"s.substr(0, 20)));
  const std::string global = dir.write("g.pkl", concat("\x80\x04", pickled(controls), pickled("\xff\x9b"), "\x93."));
  const std::string dtype = dir.write(
      "d.safetensors",
      safetensors_bytes(concat(R"({"w":{"dtype":)", json_of(controls), R"(,"shape":[],"data_offsets":[0,0]}})")));
  const std::string index = dir.write("m.index.json", concat(R"({"weight_map":{"w":)", json_of(controls), "}}"));
  dir.write("model/model.safetensors", read_file(fixture("small.safetensors")));
  dir.write(concat("model/", controls, ".pt"), read_file(global));

  for (const Names& arguments : std::vector<Names>{
           {"inspect", path},
           {"inspect", path, "--tree", "--pieces", "--hash"},
           {"inspect", path, "--root", "none"},
           {"verify", path, "--finite"},
           {"diff", path, fixture("small.safetensors")},
           {"convert", path, dir / "out.safetensors", "--dry-run", "--report", "-"},
           {"convert", path, dir / "out.safetensors", "--dry-run"},
           {"convert", path, dir / "out.npz"},
           {"convert", path, dir / "out.safetensors", "--force", "--tied", "drop"},
           {"inspect", invalid},
           {"inspect", global},
           {"inspect", global, "--strict"},
           {"scan", global},
           {"inspect", dtype},
           {"inspect", index},
           {"verify", index},
           {"scan", dir / "model"},
           {"convert", dir / "model", dir / "copy/", "--force"},
       }) {
    check_harmless(arguments);
  }
}

TEST_CASE("names: a file cannot lead a reader out of its folder") {
  const TempDir dir;
  const std::string outside = dir.write("model.safetensors", read_file(fixture("small.safetensors")));
  fs::copy(fixture("zero/stage2/global_step1"), dir / "step");
  const auto opens = [](const std::string& path) {
    const Outcome outcome = run_ferry({"inspect", path});
    CHECK_MESSAGE(outcome.status == 2, outcome.out);
    return outcome.err;
  };

  for (const std::string& name : {"../model.safetensors"s, outside, "sub/../../model.safetensors"s,
                                  "..\\model.safetensors"s, "a\0/../../model.safetensors"s}) {
    CAPTURE(printable(name));
    const std::string index = concat(R"({"weight_map":{"norm":)", json_of(name), "}}");
    dir.write("sharded/sub/keep", "");
    CHECK_CONTAINS(opens(dir.write("sharded/model.safetensors.index.json", index)), "points outside");

    dir.write("pipeline/model_index.json", "{}");
    dir.write("pipeline/unet/diffusion_pytorch_model.safetensors.index.json", index);
    CHECK_CONTAINS(opens(dir / "pipeline"), "points outside");

    dir.write("named/config.json", concat(R"({"transformers_weights":)", json_of(name), '}'));
    CHECK_CONTAINS(opens(dir / "named"), "no checkpoint was found");
  }

  for (const std::string& name : {"../step"s, dir / "step"}) {
    fs::remove_all(dir / "zero");
    fs::copy(fixture("zero/stage2"), dir / "zero", fs::copy_options::recursive);
    dir.write("zero/latest", name);
    CHECK_CONTAINS(opens(dir / "zero"), "which 'latest' names, is not there");
  }

  dir.write("cache/snapshots/c0ffee/keep", "");
  dir.write("cache/refs/main", "../..");
  CHECK_CONTAINS(opens(dir / "cache"), "is not the name of a subfolder");

  for (const char* name : {"../_.distcp", "/1_0.distcp", "..\\_.distcp"}) {
    fs::remove_all(dir / "flex");
    fs::copy(fixture("paddlepaddle/flex"), dir / "flex");
    const std::string metadata = read_file(dir / "flex/0.metadata");
    dir.write("flex/0.metadata", replaced(metadata, "1_0.distcp", std::string_view{name}.substr(0, 10)));
    CHECK_CONTAINS(opens(dir / "flex"), "points outside");
  }
}

TEST_CASE("names: neither a tensor nor a layout leads a writer out of its folder") {
  const TempDir dir;
  const Ferry ferry;
  dir.write("pipeline/model_index.json", "{}");
  dir.write("pipeline/unet/config.json", "{}");
  const std::string absolute = dir / "absolute";
  for (const std::string& name : {"../up"s, "a/../../../up"s, absolute, "..\\up"s, "unet@/../../up"s}) {
    CAPTURE(name);
    Made{ferry}.add(name + ".w", {1}).add("b", {2}).save(dir / "in.safetensors", {.force = true});
    const std::string layout =
        dir.write("layout.json",
                  concat('{', json_of(name + ".w"), ':', json_of(name + ".safetensors"), R"(,"b":"b.safetensors"})"));
    const auto convert = [&](Names arguments) {
      fs::remove_all(dir / "out");
      fs::create_directory(dir / "out");
      arguments.insert(arguments.begin(), {"convert", dir / "in.safetensors"});
      Outcome outcome = run_ferry(arguments);
      CHECK(dir.names() == Names{"in.safetensors", "layout.json", "out", "pipeline"});
      CHECK(dir.names("out") == (outcome.status == 0 ? Names{"model"} : Names{}));
      return outcome;
    };
    CHECK(convert({dir / "out/model/", "--layout-like", layout}).status == 0);
    CHECK(dir.names("out/model") == Names{"model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors",
                                          "model.safetensors.index.json"});
    for (const char* format : {"dcp", "hf-shards", "mega"})
      CHECK(convert({dir / "out/model/", "--to", format}).status == 0);
    CHECK_CONTAINS(convert({dir / "out/model/", "--companions", dir / "pipeline"}).err, "the name of a component");
    CHECK_CONTAINS(convert({dir / "out/model.npz"}).err, "a path that leaves the .npz archive");
  }
}

}  // namespace
}  // namespace ferry::test
