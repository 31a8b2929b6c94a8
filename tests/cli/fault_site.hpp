// A destination that the command converts into while one of its file-system calls fails, stops it or kills it.
#pragma once

#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <map>

#include "support/command.hpp"
#include "support/library.hpp"

namespace ferry::test::faults {

namespace fs = std::filesystem;

inline const std::string publishing_calls = "mkdir chmod linkat symlink write renameat2 unlink";
// Ending before any other call leaves on disk what ending before the next of these does.
inline const std::string changing_calls = publishing_calls + " creat pwrite fallocate unlinkat remove";
inline const std::string all_calls = changing_calls + " open close read pread fsync flock";

/// tests/plugins/file_faults.c says what each means.
struct Fault {
  std::string calls;
  int signal = 0;
  int error = 0;
  int every = 0;
  int at = 1;
};

/// Three tensors of `size` bytes each.
inline std::string filled_with(char byte, std::size_t size = 8) {
  std::string header;
  for (const std::size_t index : {0, 1, 2}) {
    header += concat(index == 0 ? '{' : ',', "\"w", index, R"(":{"dtype":"U8","shape":[)", size,
                     R"(],"data_offsets":[)", index * size, ',', (index + 1) * size, "]}");
  }
  return safetensors_bytes(header + '}', std::string(3 * size, byte));
}

/// Each name under a folder with its mode and bytes, but for staging folders.
inline std::string listing(const fs::path& folder, const std::string& prefix = "") {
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

inline bool is_leftover(const fs::path& path) {
  return path.native().ends_with(".ferry-staging") || path.native().ends_with(".ferry-switch");
}

/// The files that any program finds under a folder, with their bytes. A link that leads nowhere is no file.
inline std::map<std::string, std::string> readable_files(const fs::path& folder) {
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

inline constexpr std::uint64_t in_two = 16;
inline constexpr std::uint64_t in_three = 8;
inline const std::string index_path = "out/x.safetensors.index.json";

inline const std::map<std::string, Scenario> scenarios{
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

inline ino_t inode_of(const std::string& path) {
  struct stat info {};
  REQUIRE(::stat(path.c_str(), &info) == 0);
  return info.st_ino;
}

/// The byte that fills all tensors.
inline char filling(const Checkpoint& checkpoint) {
  const std::string bytes = read_bytes(checkpoint, "w0") + read_bytes(checkpoint, "w1") + read_bytes(checkpoint, "w2");
  CHECK(bytes == std::string(24, bytes.front()));
  return bytes.front();
}

/// What our readers find at the destination: 'o' for the old checkpoint or none, 'n' for the new one.
inline char age_seen(const Site& site) {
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
inline void check_recovery(const Site& site) {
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

inline void for_each_scenario(const std::function<void(const Site&)>& test) {
  for (const auto& scenario : scenarios) {
    INFO(scenario.first);
    test(Site{scenario.first});
  }
}

}  // namespace ferry::test::faults
