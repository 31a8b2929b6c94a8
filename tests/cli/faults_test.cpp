// Whichever file-system call goes wrong, the destination is the old checkpoint or the whole new one.
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <map>

#include "support/command.hpp"
#include "support/library.hpp"

namespace ferry::test {
namespace {

namespace fs = std::filesystem;

const std::string publishing_calls = "mkdir chmod linkat symlink write renameat2 unlink";
// Ending before any other call leaves on disk what ending before the next of these does.
const std::string changing_calls = publishing_calls + " creat pwrite fallocate unlinkat remove";
const std::string all_calls = changing_calls + " open close read pread fsync flock";

/// tests/plugins/file_faults.c says what each means.
struct Fault {
  std::string calls;
  int signal = 0;
  int error = 0;
  int every = 0;
  int at = 1;
};

/// Three tensors of `size` bytes each.
std::string filled_with(char byte, std::size_t size = 8) {
  std::string header;
  for (const std::size_t index : {0, 1, 2}) {
    header += concat(index == 0 ? '{' : ',', "\"w", index, R"(":{"dtype":"U8","shape":[)", size,
                     R"(],"data_offsets":[)", index * size, ',', (index + 1) * size, "]}");
  }
  return safetensors_bytes(header + '}', std::string(3 * size, byte));
}

/// Each name under a folder with its mode and bytes, but for staging folders.
std::string listing(const fs::path& folder, const std::string& prefix = "") {
  std::map<std::string, std::string> lines;
  for (const auto& entry : fs::directory_iterator{folder}) {
    const std::string name = prefix + entry.path().filename().native();
    if (name.ends_with(".ferry-staging")) continue;
    lines[name] = concat(name, ' ', int(entry.symlink_status().permissions()), ' ',
                         entry.is_symlink()     ? fs::read_symlink(entry).native() + '\n'
                         : entry.is_directory() ? '\n' + listing(entry, name + '/')
                                                : concat(std::hash<std::string>{}(read_file(entry.path())), '\n'));
  }
  std::string text;
  for (const auto& line : lines) text += line.second;
  return text;
}

bool is_leftover(const fs::path& path) {
  return path.native().ends_with(".ferry-staging") || path.native().ends_with(".ferry-switch");
}

/// The files that any program finds under a folder, with their bytes. A link that leads nowhere is no file.
std::map<std::string, std::string> readable_files(const fs::path& folder) {
  std::map<std::string, std::string> files;
  for (fs::recursive_directory_iterator entry{folder}, end; entry != end; ++entry) {
    if (is_leftover(entry->path())) entry.disable_recursion_pending();
    if (entry->is_regular_file()) files[entry->path().lexically_relative(folder)] = read_file(entry->path());
  }
  return files;
}

enum class FileSystem {
  full,
  without_exchange,  ///< As NFS.
  without_links      ///< As exFAT, which has no exchange either. Only our own readers can follow its journal.
};

struct Scenario {
  std::string destination;
  std::optional<std::uint64_t> old_shard_bytes = {};  ///< Empty if nothing is there.
  std::uint64_t shard_bytes = 0;
  bool has_subfolders = false;
  FileSystem file_system = FileSystem::full;
  /// Writes DCP instead of shards: three ranks' files before, and two after.
  bool has_ranks = false;
  /// The scenarios differ in how they publish, so few need every other call too. FERRY_TEST_EVERY_CALL=1 asks for all.
  bool sweeps_every_call = false;
};

constexpr std::uint64_t in_two = 16;
constexpr std::uint64_t in_three = 8;
const std::string index_path = "out/x.safetensors.index.json";

const std::map<std::string, Scenario> scenarios{
    {"a new file", {.destination = "out.pt"}},
    {"a replaced file", {.destination = "out.pt", .old_shard_bytes = 0, .sweeps_every_call = true}},
    {"a new folder", {.destination = "out", .shard_bytes = in_two}},
    {"new shards in a folder", {.destination = "out", .shard_bytes = in_two, .has_subfolders = true}},
    {"a replaced folder", {.destination = "out", .old_shard_bytes = in_two, .shard_bytes = in_two}},
    {"subfolders", {.destination = "out", .old_shard_bytes = in_three, .shard_bytes = in_two, .has_subfolders = true}},
    {"no exchange",
     {.destination = "out",
      .old_shard_bytes = in_two,
      .shard_bytes = in_two,
      .has_subfolders = true,
      .file_system = FileSystem::without_exchange}},
    {"one file for shards with no exchange",
     {.destination = "out", .old_shard_bytes = in_two, .file_system = FileSystem::without_exchange}},
    {"ranks with no exchange",
     {.destination = "out", .old_shard_bytes = 0, .file_system = FileSystem::without_exchange, .has_ranks = true}},
    {"no links",
     {.destination = "out",
      .old_shard_bytes = in_two,
      .shard_bytes = in_two,
      .has_subfolders = true,
      .file_system = FileSystem::without_links}},
    {"ranks with no links",
     {.destination = "out", .old_shard_bytes = 0, .file_system = FileSystem::without_links, .has_ranks = true}},
    {"an index with shards of the same names",
     {.destination = index_path, .old_shard_bytes = in_two, .shard_bytes = in_two, .sweeps_every_call = true}},
    {"an index with other shards", {.destination = index_path, .old_shard_bytes = in_three, .shard_bytes = in_two}},
    {"an index with shards of the same names and no links",
     {.destination = index_path,
      .old_shard_bytes = in_two,
      .shard_bytes = in_two,
      .file_system = FileSystem::without_links}},
    {"an index with other shards and no links",
     {.destination = index_path,
      .old_shard_bytes = in_three,
      .shard_bytes = in_two,
      .file_system = FileSystem::without_links}},
};

/// A scenario's files, which `reset` puts back as they were.
class Site : public TempDir {
 public:
  explicit Site(const std::string& name) : scenario_(scenarios.at(name)) {
    for (const std::string age : {"old", "new"}) {
      original_.write(age + "/model.safetensors", filled_with(age[0]));
      original_.write(age + "/config.json", concat(R"({"age": ")", age, "\"}"));
      if (scenario_.has_subfolders) original_.write(concat(age, "/1_Pooling/config.json"), age);
    }
    if (scenario_.old_shard_bytes) {
      ferry.open(original_ / "old").save(original_ / scenario_.destination, options(*scenario_.old_shard_bytes, "3"));
    }
    if (scenario_.has_subfolders) {
      original_.write("new/templates/tool.jinja", "new");
      original_.write("out/runs/log", "kept");
      fs::create_symlink("runs/log", original_ / "out/link");
      if (scenario_.old_shard_bytes) {
        // A replaced file that is a relative link, as all are in a Hugging Face cache.
        fs::rename(original_ / "out/1_Pooling/config.json", original_ / "blob");
        fs::create_symlink("../../blob", original_ / "out/1_Pooling/config.json");
      }
      fs::permissions(original_ / "out/runs", fs::perms{0710});
    }
    fs::remove_all(original_ / "old");
    reset();
    convert(true);
    after = now();
    new_files = readable_files(path());
    reset();
    before = now();
    old_files = readable_files(path());
  }

  void reset() const {
    for (const std::string& name : names()) fs::remove_all(*this / name);
    fs::copy(original_.path(), path(), fs::copy_options::recursive | fs::copy_options::copy_symlinks);
  }

  const Scenario& scenario() const { return scenario_; }
  std::string destination() const { return *this / scenario_.destination; }
  std::string calls(const std::string& every, const std::string& few) const {
    return scenario_.sweeps_every_call || std::getenv("FERRY_TEST_EVERY_CALL") != nullptr ? every : few;
  }
  std::string now() const { return listing(path()); }
  bool is_old_or_new() const {
    const std::string found = now();
    return found == before || found == after;
  }

  bool has_leftovers() const {
    return std::any_of(fs::recursive_directory_iterator{path()}, {},
                       [](const auto& entry) { return is_leftover(entry.path()); });
  }

  Names command(bool forces) const {
    Names arguments{"convert", *this / "new", destination(), "--threads", "1"};
    if (forces) arguments.emplace_back("--force");
    if (scenario_.shard_bytes > 0) arguments.push_back(concat("--max-shard-size=", scenario_.shard_bytes));
    if (scenario_.has_ranks) arguments.insert(arguments.end(), {"--to", "dcp", "--ranks", "2"});
    return arguments;
  }

  /// What the command does, without the cost of a process.
  void convert(bool forces) const {
    SaveOptions chosen = options(scenario_.shard_bytes, "2");
    chosen.force = forces;
    ferry.open(*this / "new").save(destination(), chosen);
  }

  /// `while_stopped` is for SIGSTOP.
  Outcome start(const Names& arguments, const Fault& fault, const std::function<void()>& while_stopped = {}) const {
    const std::map<std::string, std::string> variables{
        {"LD_PRELOAD", built("test-plugins/file_faults.so")},
        {"ASAN_OPTIONS", concat(view(std::getenv("ASAN_OPTIONS")), ":verify_asan_link_order=0:handle_sigbus=0")},
        {"FAULT_FOLDER", path()},
        {"FAULT_CALLS", concat(' ', fault.calls, ' ')},
        {"FAULT_AT", concat(fault.at)},
        {"FAULT_EVERY", concat(fault.every)},
        {"FAULT_SIGNAL", concat(fault.signal)},
        {"FAULT_ERROR", concat(fault.error)},
        {"FAULT_PLAIN", scenario_.file_system == FileSystem::full ? "0" : "1"},
        {"FAULT_NO_LINKS", scenario_.file_system == FileSystem::without_links ? "1" : "0"}};
    const auto prepare = [&] {
      for (const auto& variable : variables) ::setenv(variable.first.c_str(), variable.second.c_str(), 1);
    };
    const auto attend = [&](int pid) {
      siginfo_t change{};
      ::waitid(P_PID, id_t(pid), &change, WEXITED | WSTOPPED | WNOWAIT);
      if (change.si_code != CLD_STOPPED) return;
      CHECK_NOTHROW(while_stopped());
      ::kill(pid, SIGCONT);
    };
    return run_ferry(arguments, {.before_exec = prepare, .meanwhile = attend});
  }

  /// As `start`, but empty if the command succeeds with too few calls to meet the fault.
  std::optional<Outcome> run(const Names& arguments, const Fault& fault,
                             const std::function<void()>& while_stopped = {}) const {
    Outcome outcome = start(arguments, fault, while_stopped);
    if (outcome.err.find("fault: ") != std::string::npos) return outcome;
    CHECK_MESSAGE(outcome.status == 0, outcome.err);
    return std::nullopt;
  }

  /// Converts once for each call that can meet the fault.
  void sweep(Fault fault, const std::function<void(const Outcome&)>& judge,
             const std::function<void()>& while_stopped = {}) const {
    for (;; ++fault.at) {
      reset();
      const std::optional<Outcome> outcome = run(command(true), fault, while_stopped);
      if (!outcome) break;
      INFO("call ", fault.at, ", ", outcome->err, "left:\n", now());
      judge(*outcome);
    }
    CHECK(fault.at > 1);
  }

  const Ferry ferry;
  std::string before;
  std::string after;
  std::map<std::string, std::string> old_files;
  std::map<std::string, std::string> new_files;

 private:
  SaveOptions options(std::uint64_t shard_bytes, const char* rank_count) const {
    if (scenario_.has_ranks) return {.format = "dcp", .settings = {{"ranks", rank_count}}};
    return {.max_shard_bytes = shard_bytes};
  }

  Scenario scenario_;
  TempDir original_;
};

ino_t inode_of(const std::string& path) {
  struct stat info {};
  REQUIRE(::stat(path.c_str(), &info) == 0);
  return info.st_ino;
}

/// The byte that fills all tensors.
char filling(const Checkpoint& checkpoint) {
  const std::string bytes = read_bytes(checkpoint, "w0") + read_bytes(checkpoint, "w1") + read_bytes(checkpoint, "w2");
  CHECK(bytes == std::string(24, bytes.front()));
  return bytes.front();
}

/// What our readers find at the destination: 'o' for the old checkpoint or none, 'n' for the new one.
char age_seen(const Site& site) {
  std::optional<Checkpoint> checkpoint;
  try {
    checkpoint.emplace(site.ferry.open(site.destination(), {.settings = {{"follow-links", "true"}}}));
  } catch (const Error& error) {
    CHECK_MESSAGE(!site.scenario().old_shard_bytes, error.message());
    CHECK((error.message().ends_with("no such file or folder") || error.code() == Errc::unknown_format));
    return 'o';
  }
  const char age = filling(*checkpoint);
  if (site.scenario().destination == "out" && !site.scenario().has_ranks) {
    const TempDir copy;
    checkpoint->save(copy / "out");
    CHECK_CONTAINS(read_file(copy / "out/config.json"), (age == 'o' ? "old" : "new"));
    CHECK(fs::exists(copy / "out/templates/tool.jinja") == (age == 'n' && site.scenario().has_subfolders));
  }
  return age;
}

/// After a run that had no chance to tidy up.
void check_recovery(const Site& site) {
  const std::string left = site.now();
  const char age = age_seen(site);
  // Reading has repaired nothing, so it needs no right to write.
  CHECK(site.now() == left);
  if (site.scenario().file_system != FileSystem::without_links)
    CHECK((readable_files(site.path()) == (age == 'o' ? site.old_files : site.new_files)));
  if (!site.has_leftovers()) return;
  // Without --force it cannot hide a bad recovery by writing everything anew.
  try {
    site.convert(false);
  } catch (const Error& error) {
    CHECK_CONTAINS(error.message(), "already exists");
  }
  // A journal is always completed. Where the new shards have other names, the old index is in use until its last step.
  const bool may_complete =
      site.scenario().file_system == FileSystem::without_links && site.scenario().destination == index_path;
  const bool stays_old = age == 'o' && site.scenario().old_shard_bytes;
  CHECK((stays_old && may_complete ? site.is_old_or_new() : site.now() == (stays_old ? site.before : site.after)));
  CHECK_FALSE(site.has_leftovers());
}

void for_each_scenario(const std::function<void(const Site&)>& test) {
  for (const auto& scenario : scenarios) {
    INFO(scenario.first);
    test(Site{scenario.first});
  }
}

TEST_CASE("faults: a kill at any call leaves old or new and the next run tidies up") {
  for_each_scenario([&](const Site& site) {
    site.sweep({.calls = site.calls(changing_calls, publishing_calls), .signal = SIGKILL}, [&](const Outcome& outcome) {
      CHECK(outcome.status == 128 + SIGKILL);
      check_recovery(site);
    });
  });
}

TEST_CASE("faults: SIGINT or SIGTERM at any call leaves old or new and nothing else") {
  int signal = SIGINT;
  for_each_scenario([&](const Site& site) {
    signal = signal == SIGINT ? SIGTERM : SIGINT;
    site.sweep({.calls = site.calls(changing_calls, "renameat2"), .signal = signal}, [&](const Outcome& outcome) {
      CHECK(outcome.status == 128 + signal);
      CHECK(site.is_old_or_new());
      CHECK_FALSE(site.has_leftovers());
    });
  });
}

TEST_CASE("faults: a signal or a failed sync before the files are on disk leaves the old checkpoint") {
  for (const char* name : {"a replaced file", "a replaced folder"}) {
    const Site site{name};
    for (const Fault& fault : {Fault{.calls = "pwrite", .signal = SIGINT}, Fault{.calls = "fsync", .signal = SIGINT},
                               Fault{.calls = "fsync", .error = EIO}}) {
      site.reset();
      CHECK(site.run(site.command(true), fault).value().status != 0);
      CHECK(site.now() == site.before);
    }
  }
}

TEST_CASE("faults: data that a sync reported lost is not resumed") {
  const Site site{"a replaced file"};
  Names resuming = site.command(true);
  resuming.emplace_back("--resume");
  CHECK(site.run(resuming, {.calls = "fsync", .signal = SIGINT}).value().status == 128 + SIGINT);
  CHECK_CONTAINS(ferry_ok(resuming).err, "resumed");
  CHECK(site.run(resuming, {.calls = "fsync", .error = EIO}).value().status == 2);
  CHECK(ferry_ok(resuming).err.find("resumed") == std::string::npos);
  CHECK(site.now() == site.after);
}

TEST_CASE("faults: an error at any call is reported and undone or else does no harm") {
  for_each_scenario([&](const Site& site) {
    site.sweep({.calls = site.calls(all_calls, "linkat symlink write renameat2 unlink"), .error = EIO},
               [&](const Outcome& outcome) {
                 if (outcome.status == 0) {
                   CHECK(site.now() == site.after);
                 } else {
                   CHECK(outcome.status == 2);
                   CHECK_CONTAINS(outcome.err, "Input/output error");
                   CHECK((site.is_old_or_new() || outcome.err.find("left for the next run") != std::string::npos));
                 }
                 check_recovery(site);
               });
  });
}

TEST_CASE("faults: a working folder that cannot be removed is said to be left") {
  const Site site{"no links"};
  site.sweep({.calls = "unlinkat remove", .error = EIO}, [&](const Outcome& outcome) {
    CHECK((site.is_old_or_new() || outcome.err.find("left for the next run") != std::string::npos));
    check_recovery(site);
  });
}

TEST_CASE("faults: a disk that fills up at any call and stays full") {
  for_each_scenario([&](const Site& site) {
    const std::string calls = site.calls("creat write pwrite fallocate mkdir linkat symlink renameat2", "renameat2");
    site.sweep({.calls = calls, .error = ENOSPC, .every = 1}, [&](const Outcome& outcome) {
      if (outcome.status == 0) {
        CHECK(site.now() == site.after);
      } else {
        CHECK_CONTAINS(outcome.err, "the disk is full");
      }
      if (site.has_leftovers()) CHECK_CONTAINS(outcome.err, "left for the next run to complete");
      check_recovery(site);
    });
  });
}

TEST_CASE("faults: short and interrupted calls change nothing") {
  const std::string retried =
      "creat open read write pread pwrite fallocate fsync flock mkdir linkat symlink renameat2 unlink";
  for_each_scenario([&](const Site& site) {
    for (const Fault& fault :
         {Fault{.calls = "read write pread pwrite", .every = 1}, Fault{.calls = retried, .error = EINTR, .every = 2},
          Fault{.calls = "close", .error = EINTR, .every = 1}}) {
      site.reset();
      const Outcome outcome = site.run(site.command(true), fault).value();
      CHECK_MESSAGE(outcome.status == 0, outcome.err);
      CHECK(site.now() == site.after);
      CHECK_FALSE(site.has_leftovers());
    }
  });
}

TEST_CASE("faults: a kill while a journal or a switch is being finished loses nothing either") {
  // The first kill comes amid the journal's moves, before the switch, and after it.
  for (const auto& [name, first] : {std::pair{"no links", 3}, {"no exchange", 5}, {"no exchange", 8}}) {
    const Site site{name};
    for (Fault second{.calls = "renameat2 symlink unlink", .signal = SIGKILL};; ++second.at) {
      site.reset();
      REQUIRE(site.run(site.command(true), {.calls = "renameat2", .signal = SIGKILL, .at = first}));
      REQUIRE_FALSE(site.is_old_or_new());
      const char age = age_seen(site);
      // This run finishes the move, and is then refused for want of --force.
      const int status = site.start(site.command(false), second).status;
      CHECK(age_seen(site) == age);
      check_recovery(site);
      if (status != 128 + SIGKILL) break;
    }
  }
}

TEST_CASE("faults: a folder that a kill left amid a switch can be moved, copied and restored") {
  const Site site{"one file for shards with no exchange"};
  site.sweep({.calls = "renameat2", .signal = SIGKILL}, [&](const Outcome&) {
    const char age = age_seen(site);
    const TempDir elsewhere;
    fs::copy(site / "out", elsewhere / "out", fs::copy_options::recursive | fs::copy_options::copy_symlinks);
    CHECK(filling(site.ferry.open(elsewhere / "out")) == age);

    fs::remove(elsewhere / "out/config.json");
    elsewhere.write("out/config.json", "restored");
    CHECK_CONTAINS(failure_of([&] { site.ferry.open(site / "new").save(elsewhere / "out"); }).message(), "exists");
    CHECK(filling(site.ferry.open(elsewhere / "out/model.safetensors" + (age == 'o' ? ".index.json" : ""))) == age);
    CHECK(read_file(elsewhere / "out/config.json") == "restored");
    CHECK(elsewhere.names("out").size() == (age == 'o' ? 4 : 2));
  });
}

TEST_CASE("faults: the links that a killed conversion left for new files are in no other's way") {
  const Site site{"one file for shards with no exchange"};
  REQUIRE(site.run(site.command(true), {.calls = "renameat2", .signal = SIGKILL}));
  REQUIRE(fs::is_symlink(site / "out/model.safetensors"));
  CHECK_CONTAINS(ferry_fails({"inspect", site / "out/model.safetensors"}), "no such file or folder");
  ferry_ok({"convert", site / "new/model.safetensors", site / "out/model.safetensors"});
  CHECK(filling(site.ferry.open(site / "out/model.safetensors")) == 'n');
}

TEST_CASE("faults: a journal is not followed once the destination has been changed by hand") {
  const Site site{"no links"};
  for (Fault kill{.calls = "renameat2", .signal = SIGKILL, .at = 2};; ++kill.at) {
    site.reset();
    const TempDir backup;
    fs::copy(site / "out", backup.path());
    if (!site.run(site.command(true), kill)) break;
    for (const std::string& name : backup.names()) {
      if (fs::is_symlink(site / ("out/" + name))) continue;
      const std::string path = site.write("out/" + name, read_file(backup / name));
      // The clock that stamps files may not have ticked since.
      fs::last_write_time(path, fs::last_write_time(path) + std::chrono::seconds{1});
    }
    const std::string restored = site.now();
    CHECK_CONTAINS(ferry_fails(site.command(true)), "does not fit");
    CHECK_CONTAINS(ferry_fails({"inspect", site.destination()}), "does not fit");
    CHECK(site.now() == restored);
  }
}

TEST_CASE("faults: where locks do not reach no run publishes another's files") {
  const Site site{"a replaced file"};
  const auto take_over = [&] {
    fs::remove(site / ".out.pt.ferry-staging/files/out.pt");
    site.write(".out.pt.ferry-staging/files/out.pt", "unfinished");
  };
  CHECK_CONTAINS(site.run(site.command(true), {.calls = "fsync", .signal = SIGSTOP}, take_over).value().err,
                 "by another conversion");
  CHECK(site.now() == site.before);
}

TEST_CASE("faults: a source that shrinks midway is never published") {
  const Site site{"a replaced file"};
  const TempDir elsewhere;
  constexpr std::size_t size = 300'000;
  for (const std::string mapping : {"off", "private"}) {
    // The second takes away no whole page, so a mapping reads zeros there and nothing fails by itself.
    for (const std::size_t lost : {2 * size, std::size_t{1}}) {
      CAPTURE(mapping);
      CAPTURE(lost);
      const std::string source = elsewhere.write("in.safetensors", filled_with('n', size));
      const Outcome outcome =
          site.run({"convert", source, site.destination(), "--force", "--threads", "1", "-i", "mmap=" + mapping},
                   {.calls = "pwrite", .signal = SIGSTOP},
                   [&] { fs::resize_file(source, fs::file_size(source) - lost); })
              .value();
      if (mapping == "private" && lost > 1) {
        CHECK(outcome.status == 128 + SIGBUS);
      } else {
        CHECK_CONTAINS(outcome.err, mapping == "off" ? "was truncated while" : "changed while it was in use");
        CHECK_FALSE(site.has_leftovers());
      }
      CHECK(site.now() == site.before);
      check_recovery(site);
    }
  }
}

TEST_CASE("faults: a second conversion at any moment is refused and the first completes") {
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

TEST_CASE("faults: of two conversions whose destinations overlap only one succeeds") {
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

TEST_CASE("faults: conversions into one folder that do not overlap all succeed") {
  const Site site{"a new folder"};
  const auto others = [&] {
    for (const char* name : {"out/optimizer.pt", "out/ema/", "out/ema.safetensors.index.json"})
      ferry_ok({"convert", site / "new", site / name});
  };
  CHECK(site.run(site.command(false), {.calls = "pwrite", .signal = SIGSTOP}, others).value().status == 0);
  for (const char* name : {"out", "out/optimizer.pt", "out/ema", "out/ema.safetensors.index.json"})
    CHECK(filling(site.ferry.open(site / name)) == 'n');
}

TEST_CASE("faults: while files are put in place a conversion that may overlap waits, and no other does") {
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

TEST_CASE("faults: a file that appears under a new shard's name is not overwritten") {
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

TEST_CASE("faults: old files may be removed while the new ones are written") {
  const Site site{"no exchange"};
  const auto free_space = [&] { fs::remove(site / "out/model-00001-of-00002.safetensors"); };
  CHECK(site.run(site.command(true), {.calls = "pwrite", .signal = SIGSTOP}, free_space).value().status == 0);
  CHECK(site.now() == site.after);
}

TEST_CASE("faults: a subfolder that becomes a link while the files are written is not followed") {
  const Site site{"subfolders"};
  const TempDir elsewhere;
  const auto plant = [&] { fs::create_directory_symlink(elsewhere.path(), site / "out/templates"); };
  CHECK_CONTAINS(site.run(site.command(true), {.calls = "pwrite", .signal = SIGSTOP}, plant).value().err, "is a link");
  CHECK(elsewhere.names().empty());
}

TEST_CASE("faults: at no call can others read what is written for a private folder or from a private source") {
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

TEST_CASE("faults: what another program does in a folder while it is exchanged is kept") {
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

TEST_CASE("faults: a checkpoint that is replaced while it is being opened is never read as a mix") {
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
}  // namespace ferry::test
