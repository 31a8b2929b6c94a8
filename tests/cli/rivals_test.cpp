// What other conversions and programs do to a destination while it is being written.
#include "fault_site.hpp"

namespace ferry::test::faults {
namespace {

TEST_CASE("rivals: a second conversion at any moment is refused and the first completes") {
  for (const char* name : {"a replaced file", "a replaced folder", "an index with other shards"}) {
    const Site site{name};
    site.sweep(
        {.calls = "creat renameat2", .signal = SIGSTOP},
        [&](const Outcome& first) {
          CHECK(first.status == 0);
          CHECK(site.now() == site.after);
        },
        [&] { CHECK_CONTAINS(ferry_fails(site.command(true)), "another conversion is writing to it"); });
  }
}

TEST_CASE("rivals: of two conversions whose destinations overlap only one succeeds") {
  const Site site{"a new folder"};
  const auto to = [&](const std::string& destination, const Names& flags = {}) {
    Names arguments{"convert", site / "new", site / destination, "--threads", "1", "-q"};
    arguments.insert(arguments.end(), flags.begin(), flags.end());
    return arguments;
  };
  const Names shards{"--max-shard-size", "16"};
  const Names file = to("out/model.safetensors");
  const std::vector<std::pair<Names, Names>> overlaps{
      {to("out/", shards), file},
      {file, to("out/", shards)},
      {to("out/", {"--to", "pt", "--force"}), file},
      {to("out/model.safetensors", {"--force"}), to("out/")},
      {to("out/model.safetensors.index.json", shards), file},
      {to("out/model.safetensors", shards), to("out/model.safetensors.index.json", {"--max-shard-size", "8"})},
      {to("out/", {"--to", "hf-shards", "--ranks", "2"}), to("out/shard-00003-model-00001-of-00001.safetensors")}};
  for (const auto& overlap : overlaps) {
    CAPTURE(overlap.first.back());
    CAPTURE(overlap.second.back());
    site.reset();
    std::string published;
    const auto overtake = [&] {
      ferry_ok(overlap.second);
      published = site.now();
    };
    const Outcome first = site.run(overlap.first, {.calls = "pwrite", .signal = SIGSTOP}, overtake).value();
    CHECK(first.status == 2);
    CHECK_CONTAINS(first.err, "was written meanwhile");
    CHECK(site.now() == published);
    CHECK_FALSE(site.has_leftovers());
  }
}

TEST_CASE("rivals: conversions into one folder that do not overlap all succeed") {
  const Site site{"a new folder"};
  const auto others = [&] {
    for (const char* name : {"out/optimizer.pt", "out/ema/", "out/ema.safetensors.index.json"})
      ferry_ok({"convert", site / "new", site / name});
  };
  CHECK(site.run(site.command(false), {.calls = "pwrite", .signal = SIGSTOP}, others).value().status == 0);
  for (const char* name : {"out", "out/optimizer.pt", "out/ema", "out/ema.safetensors.index.json"})
    CHECK(filling(site.ferry.open(site / name)) == 'n');
}

TEST_CASE("rivals: while files are put in place a conversion that may overlap waits, and no other does") {
  for (const char* name : {"a replaced folder", "an index with other shards"}) {
    const Site site{name};
    const auto status_of = [&](const std::string& destination) {
      // Only waiting for the other conversion makes it sleep.
      return site.start({"convert", site / "new", site / destination, "-q"}, {.calls = "nanosleep", .signal = SIGINT})
          .status;
    };
    const bool owns_folder = site.scenario().destination == "out";
    const auto others = [&] {
      CHECK(status_of("out/other.pt") == 128 + SIGINT);
      CHECK(status_of("out/deeper/") == (owns_folder ? 128 + SIGINT : 0));
      CHECK(status_of("./") == 128 + SIGINT);
      CHECK(status_of("beside/") == 0);
    };
    CHECK(site.run(site.command(true), {.calls = "renameat2", .signal = SIGSTOP}, others).value().status == 0);
    CHECK(filling(site.ferry.open(site.destination())) == 'n');
  }
}

TEST_CASE("rivals: a file that appears under a new shard's name is not overwritten") {
  for (const auto& [scenario, call] :
       {std::pair{"an index with other shards", "symlink"}, {"an index with other shards and no links", "renameat2"}}) {
    const Site site{scenario};
    const std::string name = "out/x-00002-of-00002.safetensors";
    const Outcome outcome =
        site.run(site.command(true), {.calls = call, .signal = SIGSTOP}, [&] { site.write(name, "theirs"); }).value();
    CHECK(outcome.status == 2);
    CHECK(read_file(site / name) == "theirs");
    fs::remove(site / name);
    CHECK(site.now() == site.before);
  }
}

TEST_CASE("rivals: old files may be removed while the new ones are written") {
  const Site site{"no exchange"};
  const auto free_space = [&] { fs::remove(site / "out/model-00001-of-00002.safetensors"); };
  CHECK(site.run(site.command(true), {.calls = "pwrite", .signal = SIGSTOP}, free_space).value().status == 0);
  CHECK(site.now() == site.after);
}

TEST_CASE("rivals: a subfolder that becomes a link while the files are written is not followed") {
  const Site site{"subfolders"};
  const TempDir elsewhere;
  const auto plant = [&] { fs::create_directory_symlink(elsewhere.path(), site / "out/templates"); };
  CHECK_CONTAINS(site.run(site.command(true), {.calls = "pwrite", .signal = SIGSTOP}, plant).value().err, "is a link");
  CHECK(elsewhere.names().empty());
}

TEST_CASE("rivals: at no call can others read what is written for a private folder or from a private source") {
  for (const char* name : {"subfolders", "no exchange"}) {
    const Site site{name};
    const auto is_within_reach = [&](fs::path path) {
      if ((fs::status(path).permissions() & fs::perms::others_read) == fs::perms::none) return false;
      while ((path = path.parent_path()) != site.path()) {
        if ((fs::status(path).permissions() & fs::perms::others_exec) == fs::perms::none) return false;
      }
      return true;
    };
    const auto look = [&] {
      for (const auto& entry : fs::recursive_directory_iterator{site.path()}) {
        if (entry.is_symlink() || !entry.is_regular_file() || !is_within_reach(entry.path())) continue;
        const bool is_source = entry.path().parent_path() == site / "new";
        CHECK_MESSAGE((is_source || read_file(entry.path()).find("nnnnnnnn") == std::string::npos), entry.path());
      }
    };
    for (const std::string closed : {"out", "new/model.safetensors"}) {
      for (Fault pause{.calls = "chmod renameat2", .signal = SIGSTOP};; ++pause.at) {
        site.reset();
        fs::permissions(site / closed, fs::perms::group_all | fs::perms::others_all, fs::perm_options::remove);
        if (!site.run(site.command(true), pause, look)) break;
      }
      look();
    }
  }
}

TEST_CASE("rivals: what another program does in a folder while it is exchanged is kept") {
  const Site site{"subfolders"};
  const auto inodes = [&] { return std::pair{inode_of(site / "out"), inode_of(site / "out/runs")}; };
  Fault pause{.calls = "renameat2", .signal = SIGSTOP};
  const auto meddle = [&] {
    site.write("out/runs/events", "appeared");
    site.write("out/notes", "appeared");
    const std::string draft = site.write("draft", "rewritten");
    fs::last_write_time(draft, fs::last_write_time(draft) - std::chrono::hours{1});
    fs::rename(draft, site / "out/README");
  };
  // Before the folders are exchanged, and before the original is put back.
  for (; pause.at <= 2; ++pause.at) {
    site.reset();
    site.write("out/README", "first");
    const auto original = inodes();
    CHECK(site.run(site.command(true), pause, meddle).value().status == 0);
    CHECK(inodes() == original);
    CHECK(read_file(site / "out/runs/events") == "appeared");
    CHECK(read_file(site / "out/notes") == "appeared");
    CHECK(read_file(site / "out/README") == "rewritten");
  }
}

TEST_CASE("rivals: a checkpoint that is replaced while it is being opened is never read as a mix") {
  const Site site{"a replaced folder"};
  int refusals = 0;
  for (Fault pause{.calls = "open", .signal = SIGSTOP};; ++pause.at) {
    site.reset();
    const auto outcome =
        site.run({"convert", site.destination(), site / "copy.pt"}, pause, [&] { site.convert(true); });
    if (!outcome) break;
    if (outcome->status == 0) {
      filling(site.ferry.open(site / "copy.pt"));
    } else {
      CHECK_CONTAINS(outcome->err, "was replaced while the checkpoint was being opened");
      ++refusals;
    }
  }
  CHECK(refusals > 0);
}

}  // namespace
}  // namespace ferry::test::faults
