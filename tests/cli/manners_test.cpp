// Hints, colour and pipes, the views of inspect, and tidying up.
#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>

#include "support/command.hpp"

namespace ferry::test {
namespace {

const std::string small = fixture("small.safetensors");

TEST_CASE("a mistyped word gets a hint") {
  const auto hint_for = [](const Names& arguments) { return ferry_fails(arguments); };
  CHECK_CONTAINS(hint_for({"inspct", small}), "no verb 'inspct'\nhint: did you mean 'inspect'?");
  CHECK_CONTAINS(hint_for({"plugins", "chek"}), "did you mean 'check'?");
  CHECK_CONTAINS(hint_for({"convert", "--dtpye", "bf16", small, "x"}),
                 "no option '--dtpye'\nhint: did you mean '--dtype'?");
  CHECK_CONTAINS(hint_for({"convert", small, "x", "--max_shard_size=1GB"}), "did you mean '--max-shard-size'?");
  CHECK_CONTAINS(hint_for({"convert", small, "x", "--dry"}), "did you mean '--dry-run'?");
  CHECK_CONTAINS(hint_for({"inspect", small, "--zzzz"}), "hint: see 'ferry inspect --help'");
  CHECK_CONTAINS(hint_for({"inspect", small, "other"}), "'other' is one argument too many");
  CHECK_CONTAINS(hint_for({"inspect", small, "--from", "safetensor"}), "did you mean 'safetensors'?");
  CHECK_CONTAINS(hint_for({"inspect", fixture("checkpoint.pt"), "--root", "modle"}), "did you mean 'model'?");
  CHECK_CONTAINS(hint_for({"completion", "bsah"}), "did you mean 'bash'?");
}

TEST_CASE("errors on a terminal are coloured unless NO_COLOR is set") {
  const auto shown_with = [](const char* no_colour) {
    const int terminal = ::posix_openpt(O_RDWR | O_NOCTTY);
    REQUIRE((terminal >= 0 && ::grantpt(terminal) == 0 && ::unlockpt(terminal) == 0));
    const int screen = ::open(::ptsname(terminal), O_WRONLY | O_NOCTTY);
    run_ferry({"inspect", "absent"}, {.before_exec = [&] {
                ::dup2(screen, STDERR_FILENO);
                ::setenv("TERM", "xterm", 1);
                ::setenv("NO_COLOR", no_colour, 1);
              }});
    std::string text(4096, '\0');
    text.resize(std::size_t(std::max<ssize_t>(::read(terminal, text.data(), text.size()), 0)));
    ::close(screen);
    ::close(terminal);
    return text;
  };
  CHECK(shown_with("").starts_with("\r\x1b[K\x1b[1;31merror:"));
  CHECK(shown_with("1").starts_with("\r\x1b[Kerror: cannot open"));
}

TEST_CASE("a closed pipe ends the command without a word") {
  for (const Names& arguments : {Names{"inspect", small}, Names{"convert", small, "-", "--to", "pt"}}) {
    const Outcome outcome = run_ferry(arguments, {.before_exec = [] {
                                        std::array<int, 2> ends{};
                                        if (::pipe(ends.data()) != 0) ::_exit(126);
                                        ::close(ends[0]);
                                        ::dup2(ends[1], STDOUT_FILENO);
                                        (void)std::signal(SIGPIPE, SIG_IGN);
                                      }});
    CHECK(outcome.status == 128 + SIGPIPE);
    CHECK(outcome.err.empty());
  }
}

TEST_CASE("inspect --tree folds layers that are built alike") {
  std::string header;
  std::size_t size = 0;
  const auto add = [&](const std::string& name, std::size_t rows) {
    header += (header.empty() ? "{\"" : ",\"") + name + R"(":{"dtype":"F32","shape":[)" + std::to_string(rows) +
              R"(,8],"data_offsets":[)" + std::to_string(size) + ',' + std::to_string(size + 32 * rows) + "]}";
    size += 32 * rows;
  };
  add("embed.weight", 100);
  for (const std::string number : {"3", "0", "1"}) {
    add("layers." + number + ".up.weight", 16);
    add("layers." + number + ".down.weight", 8);
    add("layers.2.experts." + (number == "3" ? "2" : number) + ".w", 16);
  }
  const TempDir dir;
  const std::string path = dir.write("in.safetensors", safetensors_bytes(header + '}', std::string(size, '\0')));
  CHECK_CONTAINS(ferry_ok({"inspect", path, "--tree"}).out, R"(
NAME                    DTYPE  SHAPE     PARAMETERS     SIZE
embed.weight            F32    [100, 8]         800  3.20 kB  #########
layers                                          960  3.84 kB  ###########
  {0-1,3} x3                                    576  2.30 kB  #######
    up.weight           F32    [16, 8]          384  1.54 kB  ####
    down.weight         F32    [8, 8]           192    768 B  ##
  2.experts.{0-2}.w x3  F32    [16, 8]          384  1.54 kB  ####

total: 10 tensors)");
  CHECK_CONTAINS(ferry_ok({"inspect", path, "--tree", "--json"}).out,
                 R"({"name":"{0-1,3}","repeats":3,"parameters":576,"bytes":2304,"children":[{"name":"up.weight",)");
}

TEST_CASE("inspect shows pieces with their boxes and files but does not flood") {
  const TempDir dir;
  const std::string whole = dir.write(
      "in.safetensors",
      safetensors_bytes(R"({"w":{"dtype":"U8","shape":[2,130],"data_offsets":[0,260]}})", std::string(260, 'x')));
  ferry_ok({"convert", whole, dir / "two/", "--ranks", "2", "--split", "*=1"});
  const std::string two = ferry_ok({"inspect", dir / "two"}).out;
  CHECK_CONTAINS(two, "260 B  2 pieces\n  at [0, 0]          [2, 65]   130 B  shard-00001");
  CHECK_CONTAINS(two, "\n  at [0, 65]         [2, 65]   130 B  shard-00002");
  CHECK_CONTAINS(ferry_ok({"inspect", dir / "two", "--json"}).out,
                 R"(.safetensors","origin":[0,65],"extent":[2,65]}]})");

  ferry_ok({"convert", whole, dir / "many/", "--ranks", "65", "--split", "*=1"});
  const std::string many = ferry_ok({"inspect", dir / "many"}).out;
  CHECK(many.find(" at [") == std::string::npos);
  CHECK_CONTAINS(many, "pieces: 65; --pieces lists them");
  CHECK_CONTAINS(ferry_ok({"inspect", dir / "many", "--pieces"}).out, "  at [0, 128]");
}

TEST_CASE("--force removes the shards of an index that no longer opens") {
  const TempDir dir;
  const std::string index = dir / "x.safetensors.index.json";
  ferry_ok({"convert", small, index, "--max-shard-size", "1"});
  std::filesystem::remove(dir / "x-00001-of-00003.safetensors");
  dir.write("x-00001-of-00009.safetensors", "not listed");
  ferry_ok({"convert", small, dir / "x.safetensors", "--max-shard-size", "1GB", "--force"});
  CHECK(dir.names() == Names{"x-00001-of-00009.safetensors", "x.safetensors"});
}

}  // namespace
}  // namespace ferry::test
