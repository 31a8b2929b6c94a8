// The verbs that only read: inspect, scan and verify.
#include <cmath>

#include "support/command.hpp"

namespace ferry::test {
namespace {

using namespace std::string_literals;

TEST_CASE("inspect prints a table with totals") {
  CHECK(ferry_ok({"inspect", fixture("small.safetensors")}).out == R"(format: safetensors
metadata:
  note: made by the real library

NAME  DTYPE  SHAPE   SIZE
b     I64    [3]     24 B
a     F32    [2, 3]  24 B
c     BF16   [4]      8 B

total: 3 tensors (1 BF16, 1 F32, 1 I64), 13 parameters, 56 B
)");
  const std::string tied = ferry_ok({"inspect", fixture("checkpoint.pt"), "--root", "model"}).out;
  CHECK_CONTAINS(tied, "tied to embed.weight");
  CHECK_CONTAINS(tied, "1 tied, counted once), 29 parameters");
  CHECK_CONTAINS(ferry_ok({"inspect", fixture("meta.pt")}).out, "meta, no data");
  CHECK_CONTAINS(
      ferry_ok({"inspect", fixture("meta.pt"), "--json"}).out,
      R"({"name":"lazy","dtype":"F32","shape":[3,5],"bytes":60,"location":"meta","tied_to":null,"has_data":false})");
}

TEST_CASE("inspect reads no tensor data") {
  const TempDir dir;
  const std::string header = R"({"w":{"dtype":"U8","shape":[1000000000000],"data_offsets":[0,1000000000000]}})";
  const std::string path = dir.write("huge.safetensors", safetensors_bytes(header));
  std::filesystem::resize_file(path, 8 + header.size() + 1'000'000'000'000);
  CHECK_CONTAINS(ferry_ok({"inspect", path}).out, "1,000,000,000,000 parameters, 1.00 TB");
}

TEST_CASE("text from a file cannot drive the terminal") {
  const TempDir dir;
  const std::string path = dir.write(
      "in.safetensors",
      safetensors_bytes(
          R"({"__metadata__":{"\u001b]0;":"\u009b\u202e"},"\u001b[2J\n权":{"dtype":"U8","shape":[0],"data_offsets":[0,0]}})"));
  const std::string table = ferry_ok({"inspect", path}).out;
  CHECK_CONTAINS(table, "\\x1b[2J\\x0a权");
  CHECK_CONTAINS(table, "\\x1b]0;: \\xc2\\x9b\\xe2\\x80\\xae");
  CHECK(ferry_ok({"inspect", path, "--json"}).out.find('\x1b') == std::string::npos);
  CHECK(ferry_fails({"inspect", path, "--root", "nothing"}).find('\x1b') == std::string::npos);
}

TEST_CASE("scan gives each global its verdict and an exit status") {
  const Outcome clean = ferry_ok({"scan", fixture("checkpoint_stream.pt"), "--strict"});
  CHECK_CONTAINS(clean.out, "  allow  torch._utils._rebuild_tensor_v2\n");
  CHECK_CONTAINS(clean.out, "clean: 1 file scanned, 0 denied, 0 inert");
  CHECK_CONTAINS(ferry_ok({"scan", fixture("legacy.tar")}).out, "  allow  torch.FloatTensor\n");

  const Outcome denied = run_ferry({"scan", fixture("runs_a_command.pt"), "--json"});
  CHECK(denied.status == 1);
  CHECK_CONTAINS(denied.out, R"({"clean":false,)");
  CHECK_CONTAINS(denied.out, R"({"name":"posix.system","verdict":"deny"})");

  const std::string inert = fixture("namespace.pt");
  CHECK_CONTAINS(ferry_ok({"scan", inert}).out, "  inert  argparse.Namespace\n");
  CHECK(run_ferry({"scan", inert, "--strict"}).status == 1);
  CHECK_CONTAINS(ferry_ok({"scan", inert, "--strict", "--allow", "argparse.Namespace"}).out,
                 "  allow  argparse.Namespace\n");
}

TEST_CASE("scan never calls clean what it could not read to the end") {
  const TempDir dir;
  const std::string zip = read_file(fixture("namespace.pt"));
  const std::string stream = read_file(fixture("checkpoint_stream.pt"));
  for (const std::string& bytes :
       {zip.substr(0, 900), replaced(zip, "Namespace\nq", "Namespace\n\xff"), stream.substr(0, 400), stream + "\x80",
        "\x80\x02N.\x80\x02]"s, "\x80\x02\x82\x01."s, "neither"s}) {
    const Outcome outcome = run_ferry({"scan", dir.write("model.pt", bytes)});
    CHECK(outcome.status == 2);
    CHECK_CONTAINS(outcome.out, "incomplete:");
    CHECK(run_ferry({"scan", dir.path()}).status == 2);
  }
  const Outcome early = run_ferry({"scan", dir.write("model.pt", "cos\nsystem\n(S'true'\ntR\xff")});
  CHECK(early.status == 1);
  CHECK_CONTAINS(early.out, "deny   os.system");
}

TEST_CASE("scan finds a pickle that passes for something else") {
  const TempDir dir;
  // The header's length is 0x56, which is the opcode for a line of text.
  std::string header = R"({"w":{"dtype":"U8","shape":[17],"data_offsets":[0,17]}})";
  header.resize(0x56, ' ');
  const std::string both = dir.write("both/model.bin", safetensors_bytes(header, "\n0cos\ngetcwd\n(tR."));
  ferry_ok({"inspect", both});
  dir.write("old/c.sav", "(Vx\np0\ncposix\ngetcwd\np1\ntp2\n.");
  for (const std::string& path : {both, dir / "old"}) {
    const Outcome outcome = run_ferry({"scan", path});
    CHECK(outcome.status == 1);
    CHECK_CONTAINS(outcome.out, ".getcwd\n");
  }
  dir.write("text/model.py", "class Net:\n    pass\n");
  ferry_ok({"scan", dir / "text", "--strict"});
}

TEST_CASE("scan covers a folder with its subfolders and an index with its shards") {
  const TempDir dir;
  dir.write("config.json", "{}");
  dir.write("model.safetensors", read_file(fixture("small.safetensors")));
  CHECK_CONTAINS(ferry_ok({"scan", dir.path()}).out, "clean: 1 file scanned, 0 denied, 0 inert; skipped 1 file");

  dir.write("deep/er/notes.txt",
            "\x80\x04N.\x80\x04\x8c\2os\x94\x8c\5popen\x94"
            "00h\0h\1\x93."s);
  const Outcome folder = run_ferry({"scan", dir.path()});
  CHECK(folder.status == 1);
  CHECK_CONTAINS(folder.out, "deep/er/notes.txt (pickle)\n  deny   os.popen");

  dir.write("shard.bin", read_file(fixture("runs_a_command.pt")));
  const Outcome index = run_ferry({"scan", dir.write("x.bin.index.json", R"({"weight_map":{"w":"shard.bin"}})")});
  CHECK(index.status == 1);
  CHECK_CONTAINS(index.out, "deny   posix.system");
}

TEST_CASE("verify says what checksums showed and reports each finding once") {
  CHECK(ferry_ok({"verify", fixture("checkpoint.pt")}).out == "ok: 10 tensors read; checksums hold for 10 of them\n");
  CHECK_CONTAINS(ferry_ok({"verify", fixture("small.safetensors")}).out, "records no checksums");

  const TempDir dir;
  std::string damaged =
      replaced(read_file(fixture("checkpoint.pt")), bytes_of<float>({10, 11}), bytes_of<float>({10, 12}));
  damaged = replaced(damaged, bytes_of<float>({0.5, 0.5}), bytes_of<float>({0.5, 0.25}));
  const Outcome outcome = run_ferry({"verify", dir.write("in.pt", damaged)});
  CHECK(outcome.status == 1);
  CHECK_CONTAINS(outcome.out, "tensor 'model.embed.weight': record 'checkpoint/data/0' fails its CRC-32");
  CHECK_CONTAINS(outcome.out, "tensor 'optimizer.state.0.exp_avg'");
  CHECK_CONTAINS(outcome.out, "failed: 2 findings");

  const std::string views =
      replaced(read_file(fixture("views.pt")), bytes_of<float>({10, 11}), bytes_of<float>({10, 12}));
  CHECK_CONTAINS(run_ferry({"verify", dir.write("in.pt", views)}).out, "failed: 1 finding\n");

  const Outcome cut = run_ferry({"verify", dir.write("in.pt", damaged.substr(0, 999)), "--json"});
  CHECK(cut.status == 1);
  CHECK_CONTAINS(cut.out, R"("findings":[{"code":"truncated")");
  CHECK_CONTAINS(ferry_fails({"verify", dir / "absent.pt"}), "no such file");
}

TEST_CASE("verify --finite counts NaNs and infinities in each float type") {
  const TempDir dir;
  const auto verify = [&](const std::string& type, std::size_t count, const std::string& data) {
    const std::string header = R"({"w":{"dtype":")" + type + R"(","shape":[)" + std::to_string(count) +
                               R"(],"data_offsets":[0,)" + std::to_string(data.size()) + "]}}";
    const std::string path = dir.write("in.safetensors", safetensors_bytes(header, data));
    ferry_ok({"verify", path});
    return run_ferry({"verify", path, "--finite"}).out;
  };
  constexpr const char* two = "tensor 'w' has 2 NaN or infinite values";
  CHECK_CONTAINS(verify("F32", 3, bytes_of<float>({NAN, 3e38F, -INFINITY})), two);
  CHECK_CONTAINS(verify("F64", 3, bytes_of<double>({NAN, 1e308, -HUGE_VAL})), two);
  CHECK_CONTAINS(verify("F16", 3, bytes_of<std::uint16_t>({0x7C00, 0x7BFF, 0xFE00})), two);
  CHECK_CONTAINS(verify("BF16", 3, bytes_of<std::uint16_t>({0x7F80, 0x7F7F, 0xFFC0})), two);
  CHECK_CONTAINS(verify("F8_E4M3", 3, "\x7f\x7e\xff"), two);
  CHECK_CONTAINS(verify("F8_E5M2", 3, "\x7c\x7b\xfd"), two);
  CHECK_CONTAINS(verify("I32", 1, bytes_of<float>({NAN})), "ok: 1 tensor read, no NaN");
}

}  // namespace
}  // namespace ferry::test
