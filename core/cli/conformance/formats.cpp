// The checks of a format, but for its probe.
#include <fstream>
#include <future>
#include <latch>
#include <set>
#include <sstream>

#include "conformance/files.hpp"
#include "conformance/probe.hpp"

namespace ferry::cli::conformance {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t thread_count = 8;
constexpr std::size_t rounds = 3;
constexpr std::uint64_t small_memory = 128 << 10;

/// Runs `work(0)`, `work(1)`, ... at the same time, and throws what the first of them threw.
void on_many_threads(const std::function<void(std::size_t)>& work) {
  std::latch start{thread_count};
  std::vector<std::future<void>> runs;
  runs.reserve(thread_count);
  for (std::size_t thread = 0; thread < thread_count; ++thread) {
    runs.push_back(std::async(std::launch::async, [&, thread] {
      start.arrive_and_wait();
      work(thread);
    }));
  }
  for (std::future<void>& run : runs) run.get();
}

Conclusion check_round_trip(Trial& trial) {
  const ferry_extension_info& format = trial.extension();
  if (format.writes == 0) return {"it only reads", true};
  const std::vector<Case> cases = cases_for(format.traits);
  std::string refused;
  std::size_t written = 0;
  for (const Case& generated : cases) {
    const auto path = write_case(trial, generated);
    if (!path) {
      refused += concat(refused.empty() ? "; refused " : ", ", generated.label);
      continue;
    }
    if (!generated.tensors.empty()) ++written;
    if (format.reads == 0) continue;
    trial.step("reading back " + generated.label);
    require_kept(open_own(trial, *path), generated.build(trial.context()), format.traits);
  }
  trial.step("writing " + count_of(cases.size(), "checkpoint"));
  if (written == 0) fail("nothing could be checked, as it refused every tensor");
  if (format.reads == 0) return {concat("it only writes; wrote ", count_of(written, "checkpoint"), refused), true};
  return {concat("kept ", count_of(written, "checkpoint"), refused)};
}

std::map<Path, std::string> contents_of(const Path& saved) {
  const Path folder = is_directory(saved) ? saved : saved.parent_path();
  std::map<Path, std::string> contents;
  for (const Path& file : files_in(folder))
    contents[file] = (std::ostringstream{} << std::ifstream{folder / file, std::ios::binary}.rdbuf()).str();
  return contents;
}

Conclusion check_repeatable(Trial& trial) {
  if (trial.extension().writes == 0) return {"it only reads", true};
  const Context cramped = trial.new_context({.threads = 3, .memory_bytes = small_memory});
  const auto written = typical_output(trial);
  for (const auto& first : written) {
    trial.step("writing " + first.first.label + " on many threads");
    const auto expected = contents_of(first.second);
    const Checkpoint checkpoint = first.first.build(cramped);
    std::vector<Path> folders(thread_count);
    for (Path& folder : folders) folder = trial.new_folder();
    on_many_threads([&](std::size_t thread) {
      if (contents_of(save_as(checkpoint, trial.extension(), trial.setup().write_settings, folders[thread])) !=
          expected)
        fail("the same input gave other bytes");
    });
  }
  if (written.empty()) return {"it wrote nothing", true};
  return {concat(thread_count, " threads wrote the same bytes for ", count_of(written.size(), "checkpoint"))};
}

Conclusion check_concurrency(Trial& trial) {
  if (trial.extension().reads == 0) return {"it only writes", true};
  const std::vector<Specimen> all = specimens(trial);
  std::vector<Summary> expected;
  for (const Specimen& specimen : all) {
    trial.step("reading " + specimen.label);
    expected.push_back(summarise(open_own(trial, specimen.path)));
    for (std::size_t round = 0; round < rounds; ++round) {
      trial.step(concat("reading ", specimen.label, " on many threads"));
      const Checkpoint shared = open_own(trial, specimen.path);
      on_many_threads([&](std::size_t thread) { require_same(summarise(shared, thread), expected.back()); });
    }
  }
  for (std::size_t round = 0; round < rounds * all.size(); ++round) {
    trial.step("opening checkpoints on many threads");
    on_many_threads([&](std::size_t thread) {
      const std::size_t which = (round + thread) % all.size();
      require_same(summarise(open_own(trial, all[which].path)), expected[which]);
    });
  }
  return {concat(thread_count, " threads opened and read ", count_of(all.size(), "checkpoint"))};
}

/// Longest first: every length near the two ends, where headers are, and some between.
/// Each cut opens the whole folder, so its files share the cuts that one file would get.
std::set<std::uint64_t, std::greater<>> lengths_below(std::uint64_t size, std::size_t file_count) {
  const std::uint64_t count = std::max<std::uint64_t>(96 / file_count, 12);
  std::set<std::uint64_t, std::greater<>> lengths;
  for (std::uint64_t at = 0; at < std::min(size, count); ++at)
    lengths.insert({at, size - 1 - at, size / count * at + size % count * at / count});
  return lengths;
}

/// Fills `mirror` with links to all in `folder`, but with a copy of `file`, a path from that folder.
void mirror_but_for(const Path& folder, const Path& file, const Path& mirror) {
  const Path first = *file.begin();
  for (const auto& entry : fs::directory_iterator{folder}) {
    if (entry.path().filename() != first) fs::create_symlink(entry, mirror / entry.path().filename());
  }
  if (first == file) {
    fs::copy_file(folder / file, mirror / file);
    fs::permissions(mirror / file, fs::perms::owner_write, fs::perm_options::add);
  } else {
    fs::create_directory(mirror / first);
    mirror_but_for(folder / first, file.lexically_relative(first), mirror / first);
  }
}

/// Returns how many lengths it tried.
std::size_t cut_short(Trial& trial, LoneProbe& probe, const Specimen& specimen) {
  trial.step("reading " + specimen.label);
  const Summary expected = summarise(open_own(trial, specimen.path));
  const bool is_folder = is_directory(specimen.path);
  const Path folder = is_folder ? specimen.path : specimen.path.parent_path();
  std::size_t count = 0;
  const std::vector<Path> files = is_folder ? files_in(folder) : std::vector{specimen.path.filename()};
  for (const Path& file : files) {
    const Path mirror = trial.new_folder();
    mirror_but_for(folder, file, mirror);
    const std::uint64_t size = file_size(mirror / file);
    for (const std::uint64_t length : lengths_below(size, files.size())) {
      trial.step(concat("reading ", specimen.label, is_folder ? " with " + quote(file.native()) : "", " cut to ",
                        length, " of ", size, " bytes"));
      fs::resize_file(mirror / file, length);
      probe.match(mirror / file);
      std::optional<Summary> read;
      ferry_error_release(guard([&] { read = summarise(open_own(trial, is_folder ? mirror : mirror / file)); }));
      if (read) within([] { return "there was no error"; }, [&] { require_same(*read, expected); });
      ++count;
    }
    fs::remove_all(mirror);
  }
  return count;
}

Conclusion check_truncation(Trial& trial) {
  if (trial.extension().reads == 0) return {"it only writes", true};
  LoneProbe probe{trial};
  const std::vector<Specimen> all = specimens(trial);
  std::size_t count = 0;
  for (const Specimen& specimen : all) count += cut_short(trial, probe, specimen);
  return {concat(count_of(count, "cut"), " of ", count_of(all.size(), "checkpoint"), " gave no wrong values")};
}

}  // namespace

std::vector<Check> format_checks() {
  return {{"probe", check_probe},
          {"round-trip", check_round_trip},
          {"repeatable", check_repeatable},
          {"concurrency", check_concurrency},
          {"truncation", check_truncation}};
}

}  // namespace ferry::cli::conformance
