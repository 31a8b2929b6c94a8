#include <numeric>

#include "support/command.hpp"
#include "support/library.hpp"

namespace ferry::test {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

std::vector<float> counting(float first, std::size_t count) {
  std::vector<float> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

struct Copy : TempDir {
  explicit Copy(const std::string& name) { fs::copy(fixture(name), path()); }

  void edit(const std::string& name, std::string_view from, std::string_view to) const {
    write(name, replaced(read_file(*this / name), from, to));
  }
  std::string refusal() const { return ferry_fails({"convert", path(), *this / "out.pt"}); }
};

TEST_CASE("dcp: tensors and nesting and values are read without a notice") {
  const Ferry context;
  for (const char* path : {"dcp", "dcp/.metadata"}) {
    const Checkpoint state = context.open(fixture(path));
    CHECK(state.format() == "dcp");
    CHECK(read_as<float>(state, "model.rows") == counting(0, 10));
    CHECK(read_as<float>(state, "model.columns") == counting(100, 14));
    CHECK(read_as<float>(state, "optim.moment") == counting(300, 2));
    const Value tree = state.tree();
    CHECK(*tree.find("optim")->find("groups")->items.at(0).find("lr") == Value::real(0.5));
  }
  CHECK(context.notices().empty());
}

TEST_CASE("dcp: a missing or short file names the tensor and the region and itself") {
  const Copy dir{"dcp"};
  fs::resize_file(dir / "__1_0.distcp", 100);
  const std::string cut = dir.refusal();
  fs::remove(dir / "__1_0.distcp");
  const std::string gone = dir.refusal();
  CHECK_CONTAINS(cut, "tensor 'model.rows': the region of shape [2, 2] at [2, 0] in '__1_0.distcp': truncated");
  CHECK_CONTAINS(gone, "tensor 'model.rows': the region of shape [2, 2] at [2, 0]: the file '__1_0.distcp' is missing");
  fs::remove(dir / ".metadata");
  CHECK_CONTAINS(dir.refusal(), "the file '.metadata' is missing");
}

TEST_CASE("dcp: a changed value fails its checksum") {
  const Copy dir{"dcp"};
  dir.edit("__1_0.distcp", bytes_of(counting(4, 4)), bytes_of(counting(5, 4)));
  CHECK_CONTAINS(dir.refusal(), "in '__1_0.distcp': tensor 'model.rows': record 'archive/data/0' fails its CRC-32");
}

TEST_CASE("dcp: metadata that does not fit the items is refused") {
  const auto refusal_after = [](std::string_view from, std::string_view to) {
    const Copy dir{"dcp"};
    dir.edit(".metadata", from, to);
    return dir.refusal();
  };
  const auto pair = [](char rows, char columns) { return std::string{'K', rows, 'K', columns, '\x86'}; };
  CHECK_CONTAINS(refusal_after("float32", "float64"), "should be 'F64', but is stored as 'F32'");
  CHECK_CONTAINS(refusal_after(pair(2, 2), pair(1, 2)), "is stored as 'F32' of shape [2, 2]");
  CHECK_CONTAINS(refusal_after(pair(5, 2), pair(6, 2)), "the region of shape [1, 2] at [5, 0] is missing");
  CHECK_CONTAINS(refusal_after(pair(5, 2), pair(4, 2)), "reaches outside the shape [4, 2]");
  CHECK_CONTAINS(refusal_after("__1_0.distcp", "__0_0.distcp"), "overlaps another");
  CHECK_CONTAINS(refusal_after("__1_0.distcp", "../_0.distcp"), "points outside");
  CHECK_CONTAINS(refusal_after("storage_data", "storage_date"), "lacks its field 'storage_data'");
}

TEST_CASE("dcp: with a root the other items are never read") {
  const Copy dir{"dcp"};
  dir.edit("__1_0.distcp", bytes_of(counting(301, 1)), "\0\0\0\0"sv);
  const std::string bytes = read_file(dir / "__2_0.distcp");
  dir.write("__2_0.distcp", replaced(bytes, "G?\xE0", "\xFF?\xE0"));
  CHECK_CONTAINS(dir.refusal(), "value 'optim.groups.0.lr'");
  ferry_ok({"convert", dir.path(), dir / "model.pt", "--root", "model"});
  check_same_tensors(Ferry{}.open(dir / "model.pt"), Ferry{}.open(fixture("dcp"), {.root = "model"}));
  CHECK_CONTAINS(ferry_fails({"inspect", dir.path(), "--root", "modle"}), "'model'");
}

TEST_CASE("dcp: each rank's metadata is merged and replicas are dropped") {
  const Copy dir{"dcp_by_rank"};
  const Checkpoint state = Ferry{}.open(dir.path());
  CHECK(read_as<float>(state, "rows") == counting(0, 10));
  CHECK(tensor_named(state, "scale").chunk_count == 1);

  dir.edit("__2.metadata", "K\5K\2\x86", "K\6K\2\x86");
  const std::string conflict = dir.refusal();
  CHECK_CONTAINS(conflict, "in '__2.metadata' has the whole shape [6, 2]");
  CHECK_CONTAINS(conflict, "in '__0.metadata' has [5, 2]");
  fs::remove(dir / "__2.metadata");
  const std::string hole = dir.refusal();
  CHECK_CONTAINS(hole, "tensor 'rows': the region of shape [1, 2] at [4, 0] is missing");
  CHECK_CONTAINS(hole, "the file of rank 2, '__2.metadata', is missing");
}

TEST_CASE("dcp: one rank's file is refused") {
  for (const char* name : {"dcp/__0_0.distcp", "dcp_by_rank/__0.metadata"})
    CHECK_CONTAINS(ferry_fails({"inspect", fixture(name)}), "name its folder");
}

TEST_CASE("dcp: a trainer's folder opens as its model unless that is in doubt") {
  const TempDir dir;
  const auto format = [&] { return std::string{Ferry{}.open(dir.path()).format()}; };
  dir.write("config.json", "{}");
  dir.write("scheduler.pt", "");
  fs::copy(fixture("dcp"), dir / "pytorch_model_fsdp_0");
  fs::copy(fixture("dcp_by_rank"), dir / "optimizer_0");
  CHECK(Ferry{}.open(dir.path()).find("model.rows").has_value());

  fs::copy(fixture("dcp"), dir / "step-9");
  CHECK_CONTAINS(ferry_fails({"inspect", dir.path()}), "several checkpoints: 'pytorch_model_fsdp_0/', 'step-9/'");
  fs::copy(fixture("checkpoint.pt"), dir / "final.pt");
  CHECK(format() == "index");
  fs::copy(fixture("dcp"), dir.path());
  CHECK(format() == "dcp");
  fs::copy(fixture("small.safetensors"), dir / "model.safetensors");
  CHECK(format() == "index");
  CHECK(Ferry{}.open(dir.path(), {.format = "dcp"}).find("model.rows").has_value());
}

TEST_CASE("dcp: a config beside it goes into a model folder but not among other ranks' files") {
  const Copy source{"dcp"};
  source.write("config.json", "{}");
  const TempDir dir;
  ferry_ok({"convert", source.path(), dir / "model/", "--root", "model"});
  CHECK(dir.names("model") == Names{"config.json", "model.safetensors"});
  CHECK_CONTAINS(ferry_ok({"convert", source.path(), dir / "ranks/", "--ranks", "2"}).err, "--companions");
}

TEST_CASE("dcp: its metadata goes through the pickle policy") {
  const Outcome clean = ferry_ok({"scan", fixture("dcp"), "--strict", "--json"});
  CHECK_CONTAINS(clean.out, "torch.distributed.checkpoint.metadata.MetadataIndex");
  CHECK_CONTAINS(ferry_ok({"scan", fixture("dcp/.metadata"), "--json"}).out, "torch._utils._rebuild_tensor_v2");

  const Copy dir{"dcp"};
  dir.edit(".metadata", "pathlib", "mathlib");
  CHECK_CONTAINS(ferry_ok({"inspect", dir.path()}).err, "unknown pickle globals");
  CHECK_CONTAINS(ferry_fails({"inspect", dir.path(), "--strict"}), "--allow mathlib.");
  dir.edit(".metadata", "mathlib", "urllib2");
  CHECK_CONTAINS(dir.refusal(), "can run code");
  CHECK(run_ferry({"scan", dir.path()}).status == 1);
}

TEST_CASE("dcp: its classes are never written into a torch file") {
  const TempDir dir;
  CHECK_CONTAINS(ferry_ok({"convert", fixture("dcp/.metadata"), dir / "x.pt", "--from", "pickle"}).err, "plain data");
  CHECK(ferry_ok({"scan", dir / "x.pt", "--json"}).out.find("torch.distributed") == std::string::npos);
}

TEST_CASE("dcp: fewer ranks replace more") {
  const Copy dir{"dcp_by_rank"};
  dir.write("notes.txt", "");
  CHECK_CONTAINS(ferry_fails({"convert", fixture("dcp"), dir.path(), "--to", "dcp", "--ranks", "2"}), "--force");
  ferry_ok({"convert", fixture("dcp"), dir.path(), "--to", "dcp", "--ranks", "2", "--force"});
  CHECK(dir.names() == Names{".metadata", "__0_0.distcp", "__1_0.distcp", "notes.txt"});
  CHECK(read_as<float>(Ferry{}.open(dir.path()), "model.columns") == counting(100, 14));
}

TEST_CASE("dcp: a tree that torch cannot name is reported and still comes back") {
  const TempDir dir;
  const Ferry context;
  const std::vector<float> values{1, 2};
  Checkpoint state = context.create();
  state.add_tensor({"w", dtype::f32, Shape{2}}, values.data());
  Value inner = Value::dict();
  inner.append("b", Value::integer(1));
  inner.append("other", Value::tensor("w"));
  Value tree = Value::dict();
  tree.append("a", inner);
  tree.append("a.b", Value::integer(2));
  state.set_tree(tree);
  state.save(dir / "out/", {.format = "dcp"});
  CHECK_CONTAINS(context.notices(), "not named for their place: 'w'");
  CHECK_CONTAINS(context.notices(), "the name of another: 'a.b'");
  CHECK(context.open(dir / "out").tree() == tree);
  CHECK(read_as<float>(context.open(dir / "out"), "w") == values);
}

}  // namespace
}  // namespace ferry::test
