// The destination is the old checkpoint or the whole new one, and nothing else is touched.
#include <fcntl.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "ferry/text.hpp"
#include "support/command.hpp"

namespace ferry::test {
namespace {

using namespace std::string_literals;

const std::string small = fixture("small.safetensors");

TEST_CASE("replacing needs --force and never hits the source") {
  const TempDir dir;
  const std::string source = dir.write("in.safetensors", read_file(small));
  dir.write("out.pt", "old");
  CHECK_CONTAINS(ferry_fails({"convert", source, dir / "out.pt"}), "pass --force");
  CHECK(read_file(dir / "out.pt") == "old");
  ferry_ok({"convert", source, dir / "out.pt", "--force"});
  CHECK(read_file(dir / "out.pt").starts_with("PK"));

  std::filesystem::create_symlink(source, dir / "link.safetensors");
  REQUIRE(::mkfifo((dir / "pipe.pt").c_str(), 0600) == 0);
  CHECK_CONTAINS(ferry_fails({"convert", source, source, "--force"}), "is the source");
  CHECK_CONTAINS(ferry_fails({"convert", source, dir / "link.safetensors", "--force"}), "is the source");
  CHECK_CONTAINS(ferry_fails({"convert", source, dir / "pipe.pt", "--force"}), "not a regular file");
  CHECK(dir.names() == Names{"in.safetensors", "link.safetensors", "out.pt", "pipe.pt"});
  CHECK((read_file(source) == read_file(small)));
}

TEST_CASE("replacing a folder's checkpoint removes its old files and no others") {
  const TempDir dir;
  RunOptions where;
  const Names others{"config.json", "other.safetensors"};
  SUBCASE("by exchange") {}
  SUBCASE("by a switch in the working folder") { where.folder = dir / "m"; }
  dir.write("m/config.json", "{}");
  dir.write("m/other.safetensors", "other");
  const auto holds = [&](Names names) {
    names.insert(names.end(), others.begin(), others.end());
    std::sort(names.begin(), names.end());
    return dir.names("m") == names && dir.names() == Names{"m"} && read_file(dir / "m/other.safetensors") == "other";
  };
  ferry_ok({"convert", small, dir / "m", "--max-shard-size", "1"});
  CHECK_CONTAINS(ferry_fails({"convert", small, dir / "m"}), "model.safetensors.index.json' already exists");
  ferry_ok({"convert", small, dir / "m", "--max-shard-size", "32", "--force"}, where);
  CHECK(
      holds({"model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors", "model.safetensors.index.json"}));
  CHECK_CONTAINS(ferry_fails({"convert", dir / "m", dir / "m", "--force"}), "is the source");
  ferry_ok({"convert", small, dir / "m", "--force"}, where);
  CHECK(holds({"model.safetensors"}));
  ferry_ok({"convert", small, dir / "m", "--to", "pt", "--force"}, where);
  CHECK(holds({"pytorch_model.bin"}));
}

TEST_CASE("replacing a copy of an index leaves the original's shards") {
  const TempDir dir;
  ferry_ok({"convert", small, dir / "m", "--max-shard-size", "32"});
  for (const std::string stem : {"backup", "model.bak", "mod"}) {
    const std::string copy =
        dir.write(concat("m/", stem, ".safetensors.index.json"), read_file(dir / "m/model.safetensors.index.json"));
    ferry_ok({"convert", small, copy, "--force"});
    ferry_ok({"verify", dir / "m/model.safetensors.index.json"});
  }
}

TEST_CASE("the refusal, the dry run and the run name every file that goes") {
  const TempDir dir;
  for (const std::string age : {"old", "new"}) {
    dir.write(age + "/model.safetensors", read_file(small));
    dir.write(age + "/config.json", "{\"" + age + "\": 1}");
    dir.write(age + "/tokenizer.json", "{}");
  }
  ferry_ok({"convert", dir / "old", dir / "m", "--max-shard-size", "32"});
  dir.write("m/consolidated.safetensors", "Mistral's own");
  const std::string removed =
      " 'model-00001-of-00002.safetensors', 'model-00002-of-00002.safetensors', 'model.safetensors.index.json'\n";
  const auto with = [&](Names flags) {
    flags.insert(flags.begin(), {"convert", dir / "new", dir / "m"});
    return flags;
  };
  CHECK_CONTAINS(ferry_fails(with({})), "would replace 'config.json' and remove" + removed);
  CHECK_CONTAINS(ferry_fails(with({"--dry-run"})), "would replace 'config.json' and remove" + removed);

  const std::string plan = ferry_ok(with({"--force", "--dry-run"})).out;
  const std::string table = plan.substr(plan.find("OLD FILE"));
  const Names going{"model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors",
                    "model.safetensors.index.json"};
  for (const std::string& name : going) CHECK_CONTAINS(table, name);
  CHECK_CONTAINS(table, "config.json");
  const std::string members =
      concat(R"("replaced":["config.json"],"removed":[")", going[0], R"(",")", going[1], R"(",")", going[2], R"("])");
  CHECK_CONTAINS(ferry_ok(with({"--force", "--dry-run", "--json"})).out, members);

  const std::string said = ferry_ok(with({"--force", "--report", dir / "report.json"})).err;
  CHECK_CONTAINS(said, "replaced 'config.json' and removed" + removed);
  CHECK_CONTAINS(said, "keeps 'consolidated.safetensors'");
  CHECK_CONTAINS(read_file(dir / "report.json"), members);
  CHECK(dir.names("m") == Names{"config.json", "consolidated.safetensors", "model.safetensors", "tokenizer.json"});
}

TEST_CASE("shards that only another checkpoint's index lists stay") {
  const TempDir dir;
  ferry_ok({"convert", small, dir / "m", "--max-shard-size", "32"});
  std::filesystem::rename(dir / "m/model.safetensors.index.json", dir / "m/earlier.safetensors.index.json");
  ferry_ok({"convert", small, dir / "m"});
  ferry_ok({"convert", small, dir / "m", "--max-shard-size", "1", "--force"});
  ferry_ok({"verify", dir / "m/earlier.safetensors.index.json"});
}

TEST_CASE("nothing is written or removed through a link in the destination") {
  namespace fs = std::filesystem;
  const TempDir dir;
  RunOptions where;
  dir.write("new/model.safetensors", read_file(small));
  dir.write("new/config.json", "{}");
  dir.write("new/templates/tool.jinja", "new");
  const Names theirs{"config.json", "model.safetensors", "shard-00001-model-00001-of-00001.safetensors"};
  for (const std::string& name : theirs) dir.write("theirs/" + name, "theirs");
  fs::create_directory(dir / "m");

  SUBCASE("a linked subfolder is refused") {
    for (const char* name : {"m/templates", "m/sharded"}) fs::create_directory_symlink("../theirs", dir / name);
    CHECK_CONTAINS(ferry_fails({"convert", dir / "new", dir / "m", "--force"}), "templates' is a link");
    CHECK_CONTAINS(
        ferry_fails({"convert", small, dir / "m", "--force", "--ranks", "2", "-o", "sharded-subfolder=true"}),
        "sharded' is a link");
    // One that nothing is written to is no obstacle.
    fs::remove(dir / "m/templates");
    ferry_ok({"convert", dir / "new", dir / "m"});
    CHECK(fs::is_symlink(dir / "m/sharded"));
  }
  SUBCASE("a linked file is replaced itself") {
    fs::create_symlink("../theirs/config.json", dir / "m/config.json");
    fs::create_symlink(dir / "theirs/model.safetensors", dir / "m/model.safetensors");
    fs::create_directory(dir / "m/templates");
    fs::create_symlink("../../theirs/missing", dir / "m/templates/tool.jinja");
    std::string destination = dir / "m";
    SUBCASE("by exchange") {}
    SUBCASE("by a switch") { where.folder = dir / "m"; }
    SUBCASE("by one rename") { destination += "/model.safetensors"; }
    CHECK_CONTAINS(ferry_fails({"convert", dir / "new", destination}, where), "already exists");
    ferry_ok({"convert", dir / "new", destination, "--force"}, where);
    CHECK_FALSE(fs::is_symlink(dir / "m/model.safetensors"));
  }
  SUBCASE("a switch that came with a download leads nowhere outside") {
    dir.write("m/.ferry-switch/old/sub/config.json", "planted");
    dir.write("m/.ferry-switch/old/up/model.safetensors", "planted");
    fs::create_directory(dir / "m/sub");
    fs::create_directory(dir / "m/.ferry-switch/new");
    fs::create_directory_symlink(dir / "theirs", dir / "m/.ferry-switch/new/sub");
    fs::create_directory_symlink("new", dir / "m/.ferry-switch/current");
    fs::create_symlink("../.ferry-switch/current/sub/config.json", dir / "m/sub/config.json");
    fs::create_directory_symlink("../theirs", dir / "m/up");
    ferry_ok({"convert", dir / "new", dir / "m"});
    CHECK_FALSE(fs::exists(dir / "m/sub/config.json"));
  }
  SUBCASE("a destination that is named through a link is the user's choice") {
    fs::create_directory_symlink("m", dir / "link");
    ferry_ok({"convert", dir / "new", dir / "link"});
    ferry_ok({"convert", small, dir / "link/out.pt"});
    CHECK(dir.names("m") == Names{"config.json", "model.safetensors", "out.pt", "templates"});
  }
  CHECK(dir.names("theirs") == theirs);
  for (const std::string& name : theirs) CHECK(read_file(dir / ("theirs/" + name)) == "theirs");
}

TEST_CASE("a disk that takes no more leaves the old file and nothing else") {
  const TempDir dir;
  dir.write("out.pt", "old");
  // The first limit stops the space from being reserved, and the second the zip's directory from being appended.
  const auto full_size = rlim_t(ferry_ok({"convert", fixture("checkpoint.pt"), "-", "--to", "pt"}).out.size());
  for (const rlim_t most : {rlim_t{1000}, full_size - 1}) {
    const auto limit_size = [most] {
      const rlimit limit{most, most};
      ::setrlimit(RLIMIT_FSIZE, &limit);
    };
    const Outcome outcome =
        run_ferry({"convert", fixture("checkpoint.pt"), dir / "out.pt", "--force", "-q"}, {.before_exec = limit_size});
    CHECK(outcome.status == 2);
    CHECK_CONTAINS(outcome.err, "File too large\nhint: ");
    CHECK(dir.names() == Names{"out.pt"});
    CHECK(read_file(dir / "out.pt") == "old");
  }
  const auto to_full_device = [] { ::dup2(::open("/dev/full", O_WRONLY), STDOUT_FILENO); };
  CHECK_CONTAINS(ferry_fails({"convert", small, "-", "--to", "pt"}, {.before_exec = to_full_device}),
                 "the disk is full");
}

TEST_CASE("no way of naming a part of the source makes it the destination") {
  const TempDir dir;
  const auto run = [&](const Names& arguments) { return ferry_fails(arguments, {dir.path()}); };
  ferry_ok({"convert", small, dir / "m", "--max-shard-size", "32"});
  const std::string shard = "m/model-00002-of-00002.safetensors";
  const std::string shard_bytes = read_file(dir / shard);
  std::filesystem::create_directory_symlink("m", dir / "link");
  std::filesystem::create_hard_link(dir / shard, dir / "hard.safetensors");
  for (const std::string& destination :
       Names{"link", "m/../m/", shard, "hard.safetensors", "link/model.safetensors.index.json"})
    CHECK_CONTAINS(run({"convert", "m", destination, "--force"}), "is the source");
  CHECK_CONTAINS(run({"convert", shard, "m", "--force", "--partial"}), "is the source");
  for (const std::string& report : Names{shard, "link/model.safetensors.index.json"})
    CHECK_CONTAINS(run({"convert", "m", "out.pt", "--force", "--report", report}), "is no earlier report");
  CHECK((read_file(dir / shard) == shard_bytes));

  const auto vector_named = [](const std::string& name) {
    return safetensors_bytes("{\"" + name + R"(":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}})", "1234");
  };
  dir.write("base.safetensors", vector_named("q.weight"));
  dir.write("lora.safetensors", vector_named("q.diff"));
  CHECK_CONTAINS(run({"convert", "base.safetensors", "lora.safetensors", "--lora", "lora.safetensors", "--force"}),
                 "is the source");
  CHECK(read_file(dir / "lora.safetensors") == vector_named("q.diff"));
  CHECK(dir.names() == Names{"base.safetensors", "hard.safetensors", "link", "lora.safetensors", "m"});
}

TEST_CASE("a read-only folder stays as it is") {
  namespace fs = std::filesystem;
  const TempDir dir;
  // Root stays root, which can reach the build tree, but the command starts without its right to write anywhere.
  const RunOptions bound{.before_exec = [] { ::prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE, 0, 0, 0); }};
  const auto set_writable = [&](const std::string& name, bool is_writable) {
    fs::permissions(dir / name, fs::perms{is_writable ? 0755U : 0555U});
  };
  for (const std::string age : {"old", "new"}) {
    dir.write(age + "/model.safetensors", read_file(small));
    dir.write(age + "/config.json", "{\"" + age + "\": 1}");
    dir.write(age + "/templates/tool.jinja", age);
  }
  set_writable("old", false);
  RunOptions probe = bound;
  probe.launcher = {"sh", "-c", R"(test -w "$0")", dir / "old"};
  if (run_ferry({}, probe).status == 0) {
    MESSAGE("skipped: this user cannot give up the right to write in a read-only folder");
    return;
  }
  const auto check_refused = [&](const std::string& destination) {
    CAPTURE(destination);
    CHECK_CONTAINS(ferry_fails({"convert", dir / "new", dir / destination, "--force", "--max-shard-size", "32"}, bound),
                   "Permission denied\nhint: check the permissions");
    CHECK(dir.names() == Names{"new", "old"});
    CHECK(dir.names("old") == Names{"config.json", "model.safetensors", "templates"});
    CHECK(read_file(dir / "old/config.json") == R"({"old": 1})");
  };
  for (const char* destination : {"old", "old/out.pt", "old/deeper/out"}) check_refused(destination);
  set_writable("old", true);
  set_writable("old/templates", false);
  check_refused("old");

  // A read-only folder that need not change is no obstacle, be it inside the destination or around it.
  dir.write("new/templates/tool.jinja", "old");
  ferry_ok({"convert", dir / "new", dir / "old", "--force", "--to", "pt"}, bound);
  set_writable(".", false);
  ferry_ok({"convert", dir / "new", dir / "old", "--force"}, bound);
  CHECK(dir.names() == Names{"new", "old"});
  set_writable(".", true);
  set_writable("old/templates", true);
}

TEST_CASE("a killed conversion is resumed from what it had finished") {
  const TempDir dir;
  constexpr std::size_t size = 70'000'000;
  const std::string header = R"({"a":{"dtype":"U8","shape":[70000000],"data_offsets":[0,70000000]},)"
                             R"("b":{"dtype":"U8","shape":[140000000],"data_offsets":[70000000,210000000]}})";
  const std::string source = dir.write("in.safetensors", safetensors_bytes(header, random_bytes(1000, 1)));
  std::filesystem::resize_file(source, 8 + header.size() + 3 * size);
  const auto kill = [&](int pid) {
    siginfo_t ended{};
    const std::string record = dir / ".out.pt.ferry-staging/resume";
    while (ended.si_pid == 0 && (!std::filesystem::exists(record) || std::filesystem::is_empty(record)))
      ::waitid(P_PID, id_t(pid), &ended, WEXITED | WNOHANG | WNOWAIT);
    ::kill(pid, SIGKILL);
  };
  REQUIRE(run_ferry({"convert", source, dir / "out.pt", "--memory", "16KiB"}, {.meanwhile = kill}).status ==
          128 + SIGKILL);
  CHECK_CONTAINS(ferry_ok({"convert", source, dir / "out.pt", "--resume"}).err, "resumed: 70000000 of");
  ferry_ok({"convert", source, dir / "again/out.pt"});
  const bool is_identical = read_file(dir / "out.pt") == read_file(dir / "again/out.pt");
  CHECK(is_identical);
  CHECK(dir.names() == Names{"again", "in.safetensors", "out.pt"});
}

TEST_CASE("too little disk space is an error before any work") {
  const TempDir dir;
  const std::string size = std::to_string(std::filesystem::space(dir.path()).free + (10ULL << 30U));
  const std::string header = R"({"w":{"dtype":"U8","shape":[)" + size + R"(],"data_offsets":[0,)" + size + "]}}";
  const std::string source = dir.write("in.safetensors", safetensors_bytes(header));
  std::filesystem::resize_file(source, 8 + header.size() + std::stoull(size));
  CHECK_CONTAINS(ferry_fails({"convert", source, dir / "new/out.pt"}), "the output needs");
  CHECK(dir.names() == Names{"in.safetensors"});
}

TEST_CASE("a URL is no destination and its secrets are not shown") {
  const TempDir dir;
  const std::string said =
      ferry_fails({"convert", small, "http://me:secret@127.0.0.1/up?key=secret"}, {.folder = dir.path()});
  CHECK_CONTAINS(said, "a URL can only be read");
  CHECK(said.find("secret") == std::string::npos);
  CHECK(dir.names().empty());
}

TEST_CASE("a file that is written beside an index of its name is pointed out") {
  const TempDir dir;
  dir.write("model.safetensors.index.json", "{}");
  CHECK_CONTAINS(ferry_ok({"convert", small, dir / "model.safetensors"}).err,
                 "also holds 'model.safetensors.index.json'");
}

TEST_CASE("a journal of version 1 is completed by the next run and no other is followed") {
  const TempDir dir;
  dir.write("m/arrived", "new");
  dir.write("m/old", "old");
  dir.write("m/last", "old");
  dir.write("outside", "outside");
  dir.write(".m.ferry-staging/files/sub/waiting", "new");
  dir.write(".m.ferry-staging/files/last", "new");
  const auto with_journal = [&](const std::string& text) {
    dir.write(".m.ferry-staging/journal", text);
    return run_ferry({"convert", small, dir / "m"}).err;
  };
  CHECK_CONTAINS(with_journal("ferry-journal 2\0rold\0"s), "of a newer version");
  for (const std::string& damaged :
       {"ferry-journal 1\0m - - ../outside\0"s, "ferry-journal 1\0m - - old"s, "ferry-journal 1\0d - - sub\0"s, ""s})
    CHECK_CONTAINS(with_journal(damaged), "is damaged");
  const auto identity = [&](const std::string& name) {
    struct stat info {};
    REQUIRE(::stat((dir / name).c_str(), &info) == 0);
    return concat(info.st_ino, ':', info.st_size, ':', info.st_mtim.tv_sec * 1'000'000'000 + info.st_mtim.tv_nsec);
  };
  const std::string start =
      concat("ferry-journal 1\0r 1:2:3 - arrived\0d - - sub\0m - "s, identity("m/arrived"), " arrived\0"s);
  // A journal that came with a download cannot know the files that it is after.
  std::filesystem::create_directory_symlink("..", dir / "m/up");
  for (const std::string& planted :
       {"r - - up/outside\0"s, "r 1:7:0 - up/outside\0"s, "m - - gone\0"s, "o - - last\0"s})
    CHECK_CONTAINS(with_journal(start + planted), "does not fit");
  std::filesystem::remove(dir / "m/up");
  CHECK(dir.names("m") == Names{"arrived", "last", "old"});

  const std::string journal =
      concat(start, "m - ", identity(".m.ferry-staging/files/sub/waiting"), " sub/waiting\0o "s, identity("m/last"),
             ' ', identity(".m.ferry-staging/files/last"), " last\0r "s, identity("m/old"), " - old\0"s);
  SUBCASE("into its folder") {
    with_journal(journal);
    CHECK(dir.names("m") == Names{"arrived", "last", "model.safetensors", "sub"});
    CHECK(read_file(dir / "m/last") + read_file(dir / "m/sub/waiting") == "newnew");
  }
  SUBCASE("but not through a link") {
    std::filesystem::create_directory(dir / "m/elsewhere");
    std::filesystem::create_directory_symlink("elsewhere", dir / "m/sub");
    CHECK_CONTAINS(with_journal(journal), "through the link 'sub'");
    CHECK(dir.names("m/elsewhere").empty());
    std::filesystem::remove_all(dir / ".m.ferry-staging");
  }
  SUBCASE("unless that has been removed") {
    std::filesystem::remove_all(dir / "m");
    SUBCASE("altogether") {}
    SUBCASE("and made anew") { std::filesystem::create_directory(dir / "m"); }
    with_journal(journal);
    CHECK(dir.names("m") == Names{"model.safetensors"});
  }
  CHECK(dir.names() == Names{"m", "outside"});
}

TEST_CASE("resuming writes through no link that it finds in the staging folder") {
  const TempDir dir;
  dir.write("victim/out.pt", "theirs");
  dir.write(".out.pt.ferry-staging/resume", "{}");
  const std::string files = dir / ".out.pt.ferry-staging/files";
  SUBCASE("a symbolic one") { std::filesystem::create_directory_symlink("../victim", files); }
  SUBCASE("a hard one") {
    std::filesystem::create_directory(files);
    std::filesystem::create_hard_link(dir / "victim/out.pt", files + "/out.pt");
  }
  ferry_ok({"convert", small, dir / "out.pt", "--resume"});
  CHECK(read_file(dir / "victim/out.pt") == "theirs");
}

}  // namespace
}  // namespace ferry::test
