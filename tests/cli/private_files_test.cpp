// Converting a downloaded folder brings nothing into the output from outside it, and none of its hidden files.
#include <algorithm>

#include "support/command.hpp"
#include "support/made.hpp"

namespace ferry::test {
namespace {

namespace fs = std::filesystem;

const std::string secret = "DUMMY-PRIVATE";
const std::string toy_config = R"({"model_type": "toy"})";

/// Commands run in it. It has a model in "m", and a secret in "home/.ssh/id".
struct Download : TempDir {
  Download() {
    add_model("m/");
    write("home/.ssh/id", secret);
  }

  void add_model(const std::string& folder) const {
    write(folder + "config.json", toy_config);
    write(folder + "model.safetensors", read_file(fixture("small.safetensors")));
  }
  void link(const std::string& name, const std::string& target) const {
    fs::create_directories(fs::path{*this / name}.parent_path());
    fs::remove(*this / name);
    fs::create_symlink(target, *this / name);
  }

  Outcome convert(Names arguments) const {
    arguments.insert(arguments.begin(), "convert");
    return ferry_ok(arguments, {path()});
  }
  /// The conversion to "out/" must fail, name the link and the flag, and leave nothing.
  void check_refused(Names arguments, const std::string& link_name) const {
    arguments.insert(arguments.begin(), "convert");
    arguments.emplace_back("out/");
    const std::string said = ferry_fails(arguments, {path()});
    CHECK_CONTAINS(said, "the link '" + link_name + "' leads");
    CHECK_CONTAINS(said, "--follow-links");
    CHECK_FALSE(fs::exists(*this / "out"));
  }
  std::string read(const std::string& name) const { return read_file(*this / name); }
};

TEST_CASE("a companion that links out of the model's folder is refused unless links are followed") {
  const Download dir;
  std::string link = "LICENSE";
  std::string copy = link;
  SUBCASE("a relative link") { dir.link("m/LICENSE", "../home/.ssh/id"); }
  SUBCASE("an absolute link") { dir.link("m/LICENSE", dir / "home/.ssh/id"); }
  SUBCASE("a chain that starts inside") {
    dir.link("m/LICENSE", "runs/step");
    dir.link("m/runs/step", "../../home/.ssh/id");
  }
  SUBCASE("a link to a folder whose name starts as the model's does") {
    dir.write("m2/notes", secret);
    dir.link("m/LICENSE", "../m2/notes");
  }
  SUBCASE("a link to a folder") {
    dir.link("m/" + (link = "images"), "../home/.ssh");
    copy = "images/id";
  }
  SUBCASE("a link to a folder of folders") {
    dir.write("home/work/keys/id", secret);
    dir.link("m/" + (link = "images"), "../home/work");
    copy = "images/keys/id";
  }
  SUBCASE("a link in a subfolder") { dir.link("m/" + (link = copy = "a/b/notes"), "../../../home/.ssh/id"); }
  SUBCASE("the one hidden file that is copied") {
    dir.link("m/" + (link = copy = ".gitattributes"), "../home/.ssh/id");
  }
  SUBCASE("a file that could be weights") { dir.link("m/" + (link = copy = "table.bin"), "../home/.ssh/id"); }
  SUBCASE("a link to a hidden file inside") {
    dir.write("m/.git/config", secret);
    dir.link("m/LICENSE", ".git/config");
  }
  SUBCASE("blobs that are no cache's") {
    dir.write("home/blobs/id", secret);
    dir.link("m/LICENSE", "../home/blobs/id");
  }
  SUBCASE("a cache's blob that links out itself") {
    fs::create_directories(dir / "hub/models--a--b/snapshots");
    dir.link("hub/models--a--b/blobs/1f", dir / "home/.ssh/id");
    dir.link("m/LICENSE", "../hub/models--a--b/blobs/1f");
  }
  SUBCASE("all the blobs of a cache") {
    fs::create_directories(dir / "hub/models--a--b/snapshots");
    dir.write("hub/models--a--b/blobs/1f", secret);
    dir.link("m/" + (link = "images"), "../hub/models--a--b/blobs");
    copy = "images/1f";
  }
  dir.check_refused({"m"}, link);
  dir.check_refused({"m", "--dry-run"}, link);
  dir.check_refused({fixture("small.safetensors"), "--companions", "m"}, link);
  dir.convert({"m", "alone.safetensors"});
  dir.convert({"m", "out/", "--follow-links"});
  CHECK(dir.read("out/" + copy) == secret);
}

TEST_CASE("links inside the model's folder and into a Hugging Face cache are followed") {
  const Download dir;
  const std::string shared_blob = "blobs/ab/" + std::string(64, 'a');
  dir.write("m/docs/terms", "terms");
  dir.link("m/LICENSE", "docs/terms");
  dir.link("m/manual", dir / "m/docs");
  dir.write("m/.git/annex/objects/x/KEY", "annexed");
  dir.link("m/vocab.txt", ".git/annex/objects/x/KEY");
  fs::create_directories(dir / "hub/models--a--b/snapshots");
  dir.write("hub/models--a--b/blobs/1f", "merges");
  dir.link("m/merges.txt", "../hub/models--a--b/blobs/1f");
  dir.write("hub/blobs/.huggingface-shared-blobs", "1\n");
  dir.write("hub/" + shared_blob, "tokens");
  dir.link("hub/models--a--b/blobs/2e", "../../" + shared_blob);
  dir.link("m/tokenizer.json", "../hub/models--a--b/blobs/2e");
  dir.link("latest", "m");

  dir.convert({"latest", "out/"});
  CHECK(dir.read("out/LICENSE") == "terms");
  CHECK(dir.read("out/manual/terms") == "terms");
  CHECK(dir.read("out/vocab.txt") == "annexed");
  CHECK(dir.read("out/merges.txt") == "merges");
  CHECK(dir.read("out/tokenizer.json") == "tokens");
}

TEST_CASE("a link to what is left out anyway is no error") {
  const Download dir;
  dir.write("scratch/training_args.bin", secret);
  dir.link("m/checkpoint-5", "../scratch");
  dir.link("m/wandb", "../home");
  dir.link("m/optimizer.pt", "../home/.ssh/id");
  dir.link("m/.env", "../home/.ssh/id");
  dir.convert({"m", "out/"});
  CHECK(dir.names("out") == Names{"config.json", "model.safetensors"});
}

TEST_CASE("a pipeline's linked component gives its weights but not its other files") {
  const Download dir;
  dir.write("pipe/model_index.json", "{}");
  dir.add_model("pipe/unet/");
  dir.link("pipe/text_encoder", "../m");
  dir.convert({"pipe", "all.safetensors"});
  CHECK(Ferry{}.open(dir / "all.safetensors").size() == 6);
  dir.check_refused({"pipe"}, "text_encoder");
  dir.convert({"pipe", "out/", "--follow-links"});
  CHECK(dir.read("out/text_encoder/config.json") == toy_config);
}

TEST_CASE("a linked tokenizer does not get into a file's metadata") {
  const Download dir;
  dir.write("home/tokenizer.json", R"({"model": {"type": "BPE", "vocab": {"DUMMY-PRIVATE": 0}}})");
  dir.link("m/tokenizer.json", "../home/tokenizer.json");
  CHECK_CONTAINS(ferry_fails({"convert", "m", "out.mega"}, {dir.path()}), "the link 'tokenizer.json' leads");
  dir.convert({"m", "out.mega", "--follow-links"});
  CHECK_CONTAINS(dir.read("out.mega"), secret);
}

TEST_CASE("weights may be links to anywhere") {
  const Download dir;
  SUBCASE("one file") { dir.convert({"m/model.safetensors", "disk/"}); }
  SUBCASE("shards and their index") { dir.convert({"m/model.safetensors", "disk/", "--max-shard-size", "1"}); }
  SUBCASE("a distributed checkpoint") { dir.convert({"m/model.safetensors", "disk/", "--to", "dcp", "--ranks", "2"}); }
  for (const std::string& name : dir.names("disk")) dir.link("linked/" + name, "../disk/" + name);
  dir.write("linked/config.json", toy_config);
  dir.convert({"linked", "out/"});
  const Ferry ferry;
  check_same_tensors(ferry.open(dir / "out"), ferry.open(dir / "m"));
}

TEST_CASE("a file that is no checkpoint cannot be passed off as a part of one") {
  const Download dir;
  const Ferry ferry;
  Made made{ferry};
  made.add("w", {1, 2});
  Value tree = Value::dict();
  tree.append("step", Value::integer(5));
  made.set_tree(tree);

  SUBCASE("as a distributed checkpoint's item") {
    made.save(dir / "dcp/", {.format = "dcp"});
    // The value's item comes first. Without an archive's signature it is taken as bytes.
    std::string data = dir.read("dcp/__0_0.distcp");
    data.replace(0, secret.size(), secret);
    dir.write("home/data", data);
    dir.link("dcp/__0_0.distcp", "../home/data");
    dir.check_refused({"dcp"}, "__0_0.distcp");

    dir.write("dcp/.hidden_data", data);
    dir.write("dcp/.metadata", replaced(dir.read("dcp/.metadata"), "__0_0.distcp", ".hidden_data"));
    CHECK_CONTAINS(ferry_fails({"convert", "dcp", "out.pt"}, {dir.path()}), "'.hidden_data' is hidden");
  }
  SUBCASE("as a pickle of plain values") {
    dir.write("home/token.pickle", "\x80\2}U\5tokenU\15" + secret + "s.");
    dir.link("bin/pytorch_model.bin", "../home/token.pickle");
    dir.check_refused({"bin", "--to", "pt"}, "pytorch_model.bin");
    dir.convert({"bin", "out.pt", "--follow-links"});
  }
}

TEST_CASE("a program is held to the same rule for links") {
  const Download dir;
  dir.link("m/LICENSE", "../home/.ssh/id");
  const Ferry ferry;
  const Checkpoint checkpoint = ferry.open(dir / "m");
  CHECK(failure_of([&] { checkpoint.companion("LICENSE"); }).code() == Errc::denied);
  CHECK(failure_of([&] { edit(checkpoint, {.dtype = "f16"}).save(dir / "out/"); }).code() == Errc::denied);
  convert(ferry, dir / "m", dir / "out/", {.opening = {.settings = {{"follow-links", "true"}}}});
  CHECK(dir.read("out/LICENSE") == secret);
}

TEST_CASE("an adapter's links are followed with those of the base") {
  const Download dir;
  const Ferry ferry;
  Made{ferry}.add("proj.weight", dtype::f32, {2, 2}).save(dir / "base.safetensors");
  Made{ferry}
      .add("base_model.model.proj.lora_A.weight", dtype::f32, {1, 2})
      .add("base_model.model.proj.lora_B.weight", dtype::f32, {2, 1})
      .save(dir / "adapter/adapter_model.safetensors");
  dir.write("home/settings.json", R"({"peft_type": "LORA", "r": 1, "lora_alpha": 1})");
  dir.link("adapter/adapter_config.json", "../home/settings.json");
  dir.check_refused({"base.safetensors", "--lora", "adapter"}, "adapter_config.json");
  dir.convert({"base.safetensors", "out/", "--lora", "adapter", "--follow-links"});
}

TEST_CASE("hidden files stay behind at any depth and the summary names the companions") {
  const Download dir;
  dir.add_model("m/2_Dense/");
  dir.write("m/2_Dense/config.json", R"({"model_type": "dense"})");
  for (const char* name : {".env", ".netrc", "docs/.env", "2_Dense/.env", ".git/config"})
    dir.write(std::string{"m/"} + name, secret);
  for (const char* name : {".gitattributes", "docs/.gitattributes"}) dir.write(std::string{"m/"} + name, "*.bin");
  for (int page = 0; page < 20; ++page) dir.write(concat("m/images/", page, ".png"), "");

  const Outcome outcome = dir.convert({"m", "out/", "--max-shard-size", "1", "--follow-links"});
  CHECK_CONTAINS(outcome.err, "left out hidden files: '2_Dense/.env', '.env', '.netrc', 'docs/.env'");
  CHECK_CONTAINS(outcome.out,
                 "\ncompanions: .gitattributes, 2_Dense/config.json, 2_Dense/model.safetensors, config.json, "
                 "docs/.gitattributes, images/ (20 files)\n");
  for (const auto& entry : fs::recursive_directory_iterator{dir / "out"}) {
    if (entry.is_regular_file()) CHECK_MESSAGE(read_file(entry.path()) != secret, entry.path());
  }

  // The new index has the name of the source's, and is no companion.
  fs::remove_all(dir / "out/images");
  CHECK_CONTAINS(dir.convert({"out", "again/", "--max-shard-size", "1", "--json"}).out,
                 R"("companions":[".gitattributes","2_Dense/config.json","2_Dense/model.safetensors","config.json",)"
                 R"("docs/.gitattributes"],)");
  CHECK(dir.convert({"m", "one.safetensors"}).out.find("companions") == std::string::npos);
}

}  // namespace
}  // namespace ferry::test
