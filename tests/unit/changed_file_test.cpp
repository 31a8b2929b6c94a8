// A file that is touched while a checkpoint has it open.
#include <sys/stat.h>

#include <fstream>

#include "support/library.hpp"

namespace ferry::test {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t half_bytes = 100'000;

std::string model_of(char first, char second) {
  return safetensors_bytes(R"({"a":{"dtype":"U8","shape":[100000],"data_offsets":[0,100000]},)"
                           R"("b":{"dtype":"U8","shape":[100000],"data_offsets":[100000,200000]}})",
                           std::string(half_bytes, first) + std::string(half_bytes, second));
}

std::pair<std::int64_t, std::int64_t> status_change_time(const std::string& path) {
  struct stat status {};
  REQUIRE(::stat(path.c_str(), &status) == 0);
  return {status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
}

struct OpenModel {
  explicit OpenModel(const std::string& mapping = "off")
      : checkpoint(ferry.open(path, {.settings = {{"mmap", mapping}}})) {}

  /// In place, as torch.save does.
  void rewrite(char first, char second) const { std::ofstream{path, std::ios::binary} << model_of(first, second); }

  /// As `cp -p` does. A file system may count time in ticks, so it is done until the status shows it.
  void rewrite_with_old_time(char first, char second) const {
    const auto before = status_change_time(path);
    do {
      rewrite(first, second);
      fs::last_write_time(path, written);
    } while (status_change_time(path) == before);
  }

  void check_refuses() const {
    const auto check_refusal = [](const std::function<void()>& work) {
      const Error error = failure_of(work);
      CHECK(error.code() == Errc::io);
      CHECK_CONTAINS(error.message(), "m.safetensors' changed while it was in use");
    };
    check_refusal([&] { read_bytes(checkpoint, "b"); });
    check_refusal([&] { checkpoint.load(1); });
    check_refusal([&] { hash(checkpoint); });
    check_refusal([&] { checkpoint.save(dir / "out.pt"); });
    CHECK(dir.names() == Names{"m.safetensors"});
  }

  std::string written_long_ago() const {
    std::string made = dir.write("m.safetensors", model_of('1', '1'));
    fs::last_write_time(made, written);
    return made;
  }

  Ferry ferry;
  TempDir dir;
  fs::file_time_type written = fs::file_time_type::clock::now() - std::chrono::hours{1};
  std::string path = written_long_ago();
  Checkpoint checkpoint;
};

TEST_CASE("an open file that is rewritten is not read on") {
  for (const char* mapping : {"off", "private"}) {
    CAPTURE(mapping);
    const OpenModel model{mapping};
    CHECK(read_bytes(model.checkpoint, "a") == std::string(half_bytes, '1'));
    model.rewrite('2', '2');
    model.check_refuses();
    CHECK(read_bytes(model.ferry.open(model.path), "b") == std::string(half_bytes, '2'));
  }
}

TEST_CASE("an open file that is rewritten and gets its old time back is not read on") {
  const OpenModel unread;
  unread.rewrite_with_old_time('2', '2');
  unread.check_refuses();

  const OpenModel half_read;
  read_bytes(half_read.checkpoint, "a");
  half_read.rewrite_with_old_time('2', '1');
  fs::permissions(half_read.path, fs::perms::owner_read);
  half_read.check_refuses();
}

TEST_CASE("an open file is read on after changes that leave its content") {
  for (const char* mapping : {"off", "private"}) {
    CAPTURE(mapping);
    const OpenModel model{mapping};
    const auto check_reads = [&model] {
      CHECK(read_bytes(model.checkpoint, "b") == std::string(half_bytes, '1'));
      CHECK(model.checkpoint.load(0).bytes().back() == std::byte{'1'});
      model.checkpoint.save(model.dir / "out.pt", {.force = true});
    };
    check_reads();
    fs::permissions(model.path, fs::status(model.path).permissions());
    check_reads();
    fs::permissions(model.path, fs::perms::owner_read);
    check_reads();
    fs::create_hard_link(model.path, model.dir / "link");
    check_reads();
    fs::remove(model.dir / "link");
    check_reads();
    fs::rename(model.dir.write("next", model_of('2', '2')), model.path);
    check_reads();
    fs::remove(model.path);
    check_reads();
  }
}

TEST_CASE("writing through a shared mapping does not stop the reading") {
  for (const char* mapping : {"shared", "off"}) {
    CAPTURE(mapping);
    const OpenModel model{mapping};
    load_box(model.checkpoint, 0, {}, {.mapping = Mapping::shared}).bytes().front() = std::byte{'2'};
    CHECK(read_bytes(model.checkpoint, "a").starts_with("21"));
    CHECK(model.checkpoint.load(1).bytes().front() == std::byte{'1'});
  }
}

TEST_CASE("a checkpoint is read on after it has signed its own file") {
  struct Stamp final : Signer {
    std::string sign(const Source& /*file*/, std::string_view /*private_key*/, std::string_view /*certificates*/,
                     const Session& /*session*/) const override {
      return "signed";
    }
    SignatureCheck check(const Source& /*file*/, std::string_view /*roots*/,
                         const Session& /*session*/) const override {
      return {};
    }
  };
  OpenModel model;
  Plugin plugin;
  plugin.add_signer({.name = "safetensors"}, std::make_shared<Stamp>());
  model.ferry.add_plugin(std::move(plugin));
  CHECK(model.checkpoint.sign("key", "certificate") == 1);
  CHECK(read_bytes(model.checkpoint, "b") == std::string(half_bytes, '1'));
  model.rewrite('2', '2');
  CHECK(failure_of([&] { read_bytes(model.checkpoint, "b"); }).code() == Errc::io);
}

}  // namespace
}  // namespace ferry::test
