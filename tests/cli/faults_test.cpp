// Whichever file-system call goes wrong, the destination is the old checkpoint or the whole new one.
#include "fault_site.hpp"

namespace ferry::test::faults {
namespace {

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

}  // namespace
}  // namespace ferry::test::faults
