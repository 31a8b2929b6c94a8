// Paddle, ZeRO and DTensor checkpoints that the real libraries saved, each beside what its library reads from it.
#include "support/library.hpp"

namespace ferry::test {
namespace {

namespace fs = std::filesystem;

void check_values(const Checkpoint& actual, const std::string& reference) {
  const Checkpoint expected = Ferry{}.open(fixture(reference + ".safetensors"));
  REQUIRE(actual.size() == expected.size());
  for (const std::string& name : names_of(expected)) {
    INFO(name);
    CHECK(tensor_named(actual, name).dtype == tensor_named(expected, name).dtype);
    CHECK(shape_of(actual, name) == shape_of(expected, name));
    CHECK(read_bytes(actual, name) == read_bytes(expected, name));
  }
}

/// A fixture's folder, to damage.
struct Copy : TempDir {
  explicit Copy(const std::string& name) { fs::copy(fixture(name), path(), fs::copy_options::recursive); }

  void edit(const std::string& name, std::string_view from, std::string_view to) const {
    write(name, replaced(read_file(*this / name), from, to));
  }
  void halve(const std::string& name) const { fs::resize_file(*this / name, fs::file_size(*this / name) / 2); }
  std::string refusal(const std::string& name = "", const OpenOptions& options = {}) const {
    const Error error = failure_of([&] { Ferry{}.open(*this / name, options); });
    return error.message() + "; " + error.hint();
  }
};

std::string zero_file(int rank) { return concat("bf16_zero_pp_rank_", rank, "_mp_rank_00_optim_states.pt"); }
std::string dtensor_file(int rank) { return concat("model_world_size_4_rank_", rank, ".pt"); }
const std::string step = "global_step1/";

TEST_CASE("each rank format reads as its own library does and without a warning") {
  for (const std::string name :
       {"paddlepaddle/flat.pdparams", "paddlepaddle/nested.pdopt", "paddlepaddle/sliced.pdparams", "paddlepaddle/flex",
        "zero/stage2", "zero/stage3", "dtensor/grid", "dtensor/torch_2_6", "dtensor/torch_2_10"}) {
    INFO(name);
    const Ferry context;
    check_values(context.open(fixture(name)), name.substr(0, name.find('.')));
    CHECK(context.notices().find("warning") == std::string::npos);
  }
}

TEST_CASE("a Paddle file is known by its content") {
  for (const char* name : {"paddlepaddle/flat.pdparams", "paddlepaddle/nested.pdopt"}) {
    const TempDir dir;
    CHECK(Ferry{}.open(dir.write("weights", read_file(fixture(name)))).format() == "pdparams");
  }
}

TEST_CASE("slices that do not make up their parameter are an error") {
  const std::string sliced = read_file(fixture("paddlepaddle/sliced.pdparams"));
  CHECK_CONTAINS(Ferry{}.refusal(replaced(sliced, "K\003K\004", "K\004K\004")),
                 "tensor 'fc.weight': its slices hold 12 elements, but its shape is [4, 4]");
  CHECK_CONTAINS(Ferry{}.refusal(replaced(sliced, "OriginShape", "OriginShope")), "has no valid 'OriginShape'");
}

TEST_CASE("a flex checkpoint is read under the old module name") {
  const Copy copy{"paddlepaddle/flex"};
  copy.edit("0.metadata", "\057paddle.distributed.flex_checkpoint.dcp.", "\046paddle.distributed.checkpoint.");
  const Ferry context;
  check_values(context.open(copy / "0.metadata"), "paddlepaddle/flex");
  CHECK(context.notices().empty());
}

TEST_CASE("a flex checkpoint's faults name the tensor and the region and the file") {
  const Copy copy{"paddlepaddle/flex"};
  const std::string hole = "tensor 'model.fc.weight': the region of shape [1, 2] at [4, 0] is missing";
  SUBCASE("missing") {
    fs::remove(copy / "2_0.distcp");
    CHECK_CONTAINS(copy.refusal(), "the file '2_0.distcp' is missing; " + hole);
  }
  SUBCASE("short") {
    copy.halve("2_0.distcp");
    CHECK_CONTAINS(copy.refusal(), "in '2_0.distcp': truncated");
    CHECK_CONTAINS(copy.refusal(), hole);
  }
  SUBCASE("another rank's") {
    copy.write("2_0.distcp", read_file(copy / "1_0.distcp"));
    CHECK_CONTAINS(copy.refusal(), "shape [1, 2] at [4, 0] should be in '2_0.distcp' as F32 [1, 2], but is F32 [2, 2]");
  }
  SUBCASE("a later save that did not finish") {
    copy.write("0_1.distcp", "");
    CHECK_CONTAINS(copy.refusal(), "'1.metadata' is missing");
    check_values(Ferry{}.open(copy.path(), {.settings = {{"save-id", "0"}}}), "paddlepaddle/flex");
    CHECK_CONTAINS(copy.refusal("", {.settings = {{"save-id", "2"}}}), "it has no save 2, only [0, 1]");
  }
  SUBCASE("one rank alone") { CHECK_CONTAINS(copy.refusal("1_0.distcp"), "it is one rank's file"); }
}

TEST_CASE("ZeRO gives the module's order with shared parameters tied") {
  for (const char* name : {"zero/stage2", "zero/stage3/global_step1"}) {
    const Checkpoint checkpoint = Ferry{}.open(fixture(name));
    CHECK(names_of(checkpoint) == Names{"cube", "scale", "mean", "count", "embed.weight", "frozen.weight",
                                        "frozen.bias", "head.weight", "head.bias"});
    CHECK(tensor_named(checkpoint, "head.weight").tied_to == 4);
  }
}

TEST_CASE("a ZeRO step is chosen by its tag or by the file latest") {
  const Copy copy{"zero/stage2"};
  fs::copy(fixture("zero/stage3/" + step), copy / "best");
  const auto frozen_pieces = [&](const OpenOptions& options) {
    return tensor_named(Ferry{}.open(copy.path(), options), "frozen.weight").chunk_count;
  };
  CHECK(frozen_pieces({}) == 1);
  CHECK(frozen_pieces({.settings = {{"tag", "best"}}}) > 1);
  CHECK_CONTAINS(copy.refusal("", {.settings = {{"tag", "worst"}}}), "'worst/' is not there; pass -i tag=NAME");
  fs::remove(copy / "latest");
  CHECK_CONTAINS(copy.refusal(), "several checkpoints");
  fs::copy(fixture("small.safetensors"), copy / "model.safetensors");
  CHECK(Ferry{}.open(copy.path()).format() == "index");
}

TEST_CASE("a lost ZeRO rank names the tensor and the region and the file") {
  for (const char* name : {"zero/stage2", "zero/stage3"}) {
    for (const int rank : {0, 1, 2}) {
      for (const bool is_missing : {true, false}) {
        const Copy copy{name};
        is_missing ? void(fs::remove(copy / (step + zero_file(rank)))) : copy.halve(step + zero_file(rank));
        const std::string error = copy.refusal();
        CHECK_CONTAINS(error, zero_file(rank));
        CHECK_CONTAINS(error, "': the region of shape");
      }
    }
  }
  const Copy copy{"zero/stage3"};
  fs::remove(copy / (step + "zero_pp_rank_2_mp_rank_00_model_states.pt"));
  CHECK_CONTAINS(copy.refusal(), "2_mp_rank_00_model_states.pt' is missing; tensor 'frozen.weight': the region");
}

TEST_CASE("ZeRO refuses files of other kinds of training") {
  const std::vector<std::pair<std::string, std::string>> causes{
      {"mp_rank_01_model_states.pt", "tensor or pipeline parallelism"},
      {"layer_00-model_00-model_states.pt", "with pipeline parallelism"},
      {"layer_0_expert_0_mp_rank_00_model_states.pt", "a mixture of experts"},
      {zero_file(3), "it was saved by 3 ranks, but also has '" + zero_file(3)}};
  for (const auto& cause : causes) {
    const Copy copy{"zero/stage2"};
    copy.write(step + cause.first, "");
    CHECK_CONTAINS(copy.refusal(), cause.second);
  }
  const Copy universal{"zero/stage2/" + step};
  for (const int rank : {0, 1, 2}) fs::remove(universal / zero_file(rank));
  universal.write("zero/optimizer_state.pt", "");
  CHECK_CONTAINS(universal.refusal(), "universal checkpoints are not read");
}

TEST_CASE("ZeRO never opens the optimizer's moments") {
  // Record 1 is the first exp_avg. Its local header no longer fits the directory, which opening it would find.
  const Copy copy{"zero/stage2"};
  copy.edit(step + zero_file(0), "/data/1", "/dato/1");
  CHECK_CONTAINS(copy.refusal(step + zero_file(0), {.format = "torch-zip"}), "is not where the central directory says");
  check_values(Ferry{}.open(copy.path()), "zero/stage2");
}

TEST_CASE("a DTensor file brings in the other ranks and keeps ties") {
  const Ferry context;
  const Checkpoint checkpoint = context.open(fixture("dtensor/grid/" + dtensor_file(2)));
  check_values(checkpoint, "dtensor/grid");
  CHECK(tensor_named(checkpoint, "head").tied_to == 0);
  CHECK_CONTAINS(context.notices(), "one of 4 ranks' files");
}

TEST_CASE("DTensor files are found under other numberings") {
  const Copy copy{"dtensor/grid"};
  for (const int rank : {0, 1, 2, 3}) fs::rename(copy / dtensor_file(rank), copy / concat("Rank-00", rank, ".bin"));
  check_values(Ferry{}.open(copy / "Rank-001.bin"), "dtensor/grid");
}

TEST_CASE("a DTensor's pieces never pass for the whole") {
  const Copy copy{"dtensor/grid"};
  const std::string hole = "tensor 'embed': the region of shape [2, 1] at [3, 2] is missing";
  SUBCASE("missing") {
    fs::remove(copy / dtensor_file(3));
    CHECK_CONTAINS(copy.refusal(), dtensor_file(3) + "' is missing; " + hole);
  }
  SUBCASE("short") {
    copy.halve(dtensor_file(3));
    CHECK_CONTAINS(copy.refusal(), "in '" + dtensor_file(3));
    CHECK_CONTAINS(copy.refusal(), hole);
  }
  SUBCASE("one rank twice") {
    copy.write(dtensor_file(3), read_file(copy / dtensor_file(2)));
    CHECK_CONTAINS(copy.refusal(), hole);
  }
  SUBCASE("alone") {
    fs::rename(copy / dtensor_file(0), copy / "model.pt");
    CHECK_CONTAINS(copy.refusal("model.pt"), "it is one rank's file: tensor 'embed': the region");
    const Ferry context;
    CHECK(shape_of(context.open(copy / "model.pt", {.format = "torch-zip"}), "embed.1._local_tensor") == Shape{3, 2});
    CHECK_CONTAINS(context.notices(), "is no plain tensor");
  }
}

}  // namespace
}  // namespace ferry::test
