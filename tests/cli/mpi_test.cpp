// Real MPI ranks on this machine.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "support/command.hpp"
#include "support/library.hpp"

namespace ferry::test {
namespace {

constexpr const char* why_skipped = "needs the mpi executor, which is built where MPI is found, and network namespaces";
const bool lacks_mpi =
    !std::filesystem::exists(built("lib/ferry/plugins/mpi.so")) || std::system("unshare -rn ip link set lo up") != 0;

/// mpirun listens on every interface whatever it is told, so it gets a network of its own with only loopback.
Names mpirun(const Names& ranks) {
  // Open MPI leaks, from modules that it has unloaded by then, so no suppression can name them.
  constexpr const char* script =
      "export ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0; "
      "ip link set lo up && exec mpirun --allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 "
      R"(--mca btl self,vader --mca btl_vader_single_copy_mechanism none "$@")";
  Names command{"unshare", "-rn", "sh", "-c", script, "sh"};
  command.insert(command.end(), ranks.begin(), ranks.end());
  return command;
}

TEST_CASE("MPI ranks write the bytes that one process does" * doctest::skip(lacks_mpi) *
          doctest::description(why_skipped)) {
  const TempDir dir;
  const Ferry ferry;
  const std::string bytes = random_bytes(8'000'000, 1);
  Checkpoint checkpoint = ferry.create();
  checkpoint.add_tensor({"large", dtype::i32, Shape{1500, 1000}}, bytes.data());
  checkpoint.add_tensor({"small", dtype::u8, Shape{2'000'000}}, bytes.data() + 6'000'000);
  checkpoint.save(dir / "in", {.format = "dcp", .settings = {{"ranks", "3"}, {"split", "large=1"}}});

  ferry_ok({"convert", dir / "in", dir / "alone", "--to", "pt", "--max-shard-size", "6MB"});
  const Outcome outcome =
      ferry_ok({"convert", dir / "in", dir / "shared", "--to", "pt", "--max-shard-size", "6MB", "--executor", "mpi"},
               {.launcher = mpirun({"-n", "4"})});
  CHECK(outcome.out.starts_with("wrote 2 tensors"));
  CHECK(split(outcome.out, '\n').size() == 1);
  REQUIRE(dir.names("shared") == dir.names("alone"));
  for (const std::string& name : dir.names("alone"))
    CHECK(read_file(dir / ("shared/" + name)) == read_file(dir / ("alone/" + name)));
}

TEST_CASE("MPI ranks quantise as one process does, and the report has every error" * doctest::skip(lacks_mpi) *
          doctest::description(why_skipped)) {
  const TempDir dir;
  std::vector<float> weights(4'000'000);
  for (std::size_t at = 0; at < weights.size(); ++at) weights[at] = float(at * at % 1009) - 500;
  const Ferry ferry;
  Checkpoint checkpoint = ferry.create();
  checkpoint.add_tensor({"large.weight", dtype::f32, Shape{3000, 1280}}, weights.data());
  checkpoint.add_tensor({"small.weight", dtype::f32, Shape{3, 256}}, weights.data() + 1);
  checkpoint.save(dir / "in.safetensors");

  ferry_ok({"convert", dir / "in.safetensors", dir / "alone.gguf", "--quantize", "*=Q4_K"});
  const Outcome outcome = ferry_ok({"convert", dir / "in.safetensors", dir / "shared.gguf", "--quantize", "*=Q4_K",
                                    "--executor", "mpi", "--report", "-"},
                                   {.launcher = mpirun({"-n", "3"})});
  CHECK(read_file(dir / "shared.gguf") == read_file(dir / "alone.gguf"));
  CHECK(outcome.out.find(R"("error":0.0)") != outcome.out.rfind(R"("error":0.0)"));
}

TEST_CASE("MPI ranks merge as one process does" * doctest::skip(lacks_mpi) * doctest::description(why_skipped)) {
  const TempDir dir;
  std::vector<float> weights(1'500'000);
  for (std::size_t at = 0; at < weights.size(); ++at) weights[at] = float(at * at % 1009) - 500;
  const Ferry ferry;
  for (const int model : {0, 1, 2}) {
    Checkpoint checkpoint = ferry.create();
    checkpoint.add_tensor({"large.weight", dtype::f32, Shape{1100, 1280}}, weights.data() + model);
    checkpoint.add_tensor({"small.weight", dtype::f32, Shape{3, 256}}, weights.data() + model + 5);
    edit(checkpoint, {.dtype = "bf16"}).save(dir / concat(model, ".safetensors"));
  }

  // One method needs a threshold, one draws at random, and one needs an angle.
  for (const std::string method : {"ties", "dare_ties", "nuslerp"}) {
    CAPTURE(method);
    const auto merging = [&](const char* name, const Names& more) {
      Names arguments{"merge",
                      dir / "1.safetensors",
                      dir / "2.safetensors",
                      dir / name,
                      "--force",
                      "--base",
                      dir / "0.safetensors",
                      "--method",
                      method};
      if (method != "nuslerp") arguments.insert(arguments.end(), {"--set", "density=0.4"});
      arguments.insert(arguments.end(), more.begin(), more.end());
      return arguments;
    };
    ferry_ok(merging("alone.safetensors", {}));
    ferry_ok(merging("shared.safetensors", {"--executor", "mpi"}), {.launcher = mpirun({"-n", "3"})});
    CHECK(read_file(dir / "shared.safetensors") == read_file(dir / "alone.safetensors"));
  }
}

TEST_CASE("when an MPI rank is killed nothing is published" * doctest::skip(lacks_mpi) *
          doctest::description(why_skipped)) {
  const TempDir dir;
  const std::string header = R"({"w":{"dtype":"U8","shape":[2000000000],"data_offsets":[0,2000000000]}})";
  const std::string source = dir.write("in.safetensors", safetensors_bytes(header));
  std::filesystem::resize_file(source, 8 + header.size() + 2'000'000'000);
  const std::string old = dir.write("out.pt", "old");
  const TempDir mail;

  // The smallest budget makes the copy slow enough to be caught.
  const Names arguments{"convert", source, old, "--force", "--executor", "mpi", "--memory", "16KiB"};
  Names ranks{"-n", "3", built("bin/ferry")};
  ranks.insert(ranks.end(), arguments.begin(), arguments.end());
  ranks.insert(ranks.end(), {":", "-n", "1", "sh", "-c", R"(echo $$ >"$0" && exec "$@")", mail / "pid"});
  bool was_killed = false;
  const auto kill_last_rank = [&](int mpirun_pid) {
    for (siginfo_t ended{}; ended.si_pid == 0 && !was_killed; ::usleep(1000)) {
      ::waitid(P_PID, id_t(mpirun_pid), &ended, WEXITED | WNOHANG | WNOWAIT);
      was_killed = std::filesystem::exists(dir / ".out.pt.ferry-staging/files/out.pt") &&
                   ::kill(std::stoi(read_file(mail / "pid")), SIGKILL) == 0;
    }
  };
  const Outcome outcome = run_ferry(arguments, {.meanwhile = kill_last_rank, .launcher = mpirun(ranks)});
  REQUIRE_MESSAGE(was_killed, outcome.err);
  CHECK(outcome.status != 0);
  CHECK(read_file(old) == "old");

  // The other ranks can outlive mpirun by a moment, and hold the destination until they end.
  const Names again{"convert", fixture("checkpoint.pt"), old, "--force"};
  while (run_ferry(again).err.find("another conversion is writing") != std::string::npos) ::usleep(10'000);
  ferry_ok(again);
  CHECK(dir.names() == Names{"in.safetensors", "out.pt"});
}

TEST_CASE("an unknown executor is refused") {
  const TempDir dir;
  CHECK_CONTAINS(ferry_fails({"convert", fixture("checkpoint.pt"), dir / "out.pt", "--executor", "slurm"}),
                 "there is no executor 'slurm'");
}

}  // namespace
}  // namespace ferry::test
