// Continuing an interrupted save.
#include <atomic>

#include "support/library.hpp"

namespace ferry::test {
namespace {

constexpr std::uint64_t tensor_bytes = 100'000;
constexpr std::uint64_t tensor_count = 6;

struct Line {
  std::atomic<std::uint64_t> drops_at = UINT64_MAX;
  std::atomic<std::uint64_t> bytes_read = 0;
  Errc failure = Errc::io;
};

/// Reads any file as tensors of one size, over a line that can drop.
class Flaky final : public TensorLoader {
 public:
  explicit Flaky(Line& line, std::uint64_t size = tensor_bytes) : line_(line), size_(size) {}
  Match probe(const Input& input) const override { return input.name == "in.raw" ? Match::certain : Match::no; }
  void load(const Input& input, Catalog& catalog) const override {
    const Source bytes =
        catalog.compute(input.source.size(), {&input.source, 1}, std::make_unique<Bytes>(input.source, line_));
    for (std::uint64_t index = 0; index < bytes.size() / size_; ++index)
      catalog.add_dense(concat('t', index), dtype::u8, {size_}, bytes, index * size_);
  }

 private:
  struct Bytes final : ComputedBytes {
    Bytes(Source from, Line& over) : file(from), line(over) {}
    void read(std::uint64_t offset, std::span<std::byte> buffer) const override {
      if (offset + buffer.size() > line.drops_at) throw Error(line.failure, "the line dropped");
      line.bytes_read += buffer.size();
      file.read(offset, buffer.data(), buffer.size());
    }
    Source file;
    Line& line;
  };

  Line& line_;
  std::uint64_t size_;
};

struct Interrupted {
  explicit Interrupted(SaveOptions given, Errc failure = Errc::io) : options(std::move(given)) {
    Plugin plugin;
    plugin.add_format({.name = "flaky"}, {}, std::make_shared<Flaky>(line));
    ferry.add_plugin(std::move(plugin));
    options.max_shard_bytes = 2 * tensor_bytes;
    ferry.open(source).save(reference / "out", options);
    options.resume = true;
    line.drops_at = 5 * tensor_bytes;
    line.failure = failure;
    CHECK(failure_of([&] { save(); }).code() == failure);
    line.drops_at = UINT64_MAX;
    line.bytes_read = 0;
  }

  void save() const { ferry.open(source).save(dir / "out", options); }

  void check_whole() const {
    CHECK(dir.names() == Names{"out"});
    REQUIRE(dir.names("out") == reference.names("out"));
    for (const std::string& name : dir.names("out"))
      CHECK(read_file(dir / ("out/" + name)) == read_file(reference / ("out/" + name)));
  }

  void edit_record(std::string_view from, std::string_view to) const {
    dir.write(".out.ferry-staging/resume", replaced(read_file(dir / ".out.ferry-staging/resume"), from, to));
  }

  /// Makes the record one that release 1.0 would have written.
  void forget_files() const {
    const std::string record = read_file(dir / ".out.ferry-staging/resume");
    const std::size_t start = record.find(R"("files")");
    edit_record(record.substr(start, record.find(R"("boot")") - start), "");
  }

  Line line;
  Ferry ferry{1};
  TempDir inputs;
  TempDir reference;
  TempDir dir;
  std::string source = inputs.write("in.raw", random_bytes(tensor_count* tensor_bytes, 1));
  SaveOptions options;
};

TEST_CASE("a resumed save keeps the finished files and gives the same bytes") {
  for (const char* format : {"safetensors", "pt", "mega", "dcp"}) {
    CAPTURE(format);
    const Interrupted run{{.format = format}};
    CHECK(run.dir.names() == Names{".out.ferry-staging"});
    run.save();
    run.check_whole();
    CHECK(run.line.bytes_read == 2 * tensor_bytes);
    CHECK_CONTAINS(run.ferry.notices(), "resumed: 400000 of");
  }
}

TEST_CASE("a block that still waits for a busy file does not count as written") {
  constexpr std::uint64_t large_tensor_bytes = 1 << 20;
  constexpr std::size_t large_tensor_count = 24;
  const TempDir dir;
  const std::string values = random_bytes(large_tensor_count * large_tensor_bytes, 1);
  const std::string source = dir.write("in.raw", values);
  Line line;
  Ferry ferry{8};
  Plugin plugin;
  plugin.add_format({.name = "flaky"}, {}, std::make_shared<Flaky>(line, large_tensor_bytes));
  ferry.add_plugin(std::move(plugin));
  const SaveOptions options{.max_shard_bytes = large_tensor_bytes, .force = true, .resume = true};
  // Each try ends just after a file, whose last blocks other threads may be holding.
  for (std::size_t file = 1; file < large_tensor_count; ++file) {
    line.drops_at = file * large_tensor_bytes + large_tensor_bytes / 2;
    CHECK(failure_of([&] { ferry.open(source).save(dir / "out", options); }).code() == Errc::io);
  }
  line.drops_at = UINT64_MAX;
  ferry.open(source).save(dir / "out", options);
  CHECK_CONTAINS(ferry.notices(), "resumed: ");
  const Checkpoint saved = ferry.open(dir / "out");
  for (std::size_t at = 0; at < large_tensor_count; ++at)
    CHECK((read_bytes(saved, concat('t', at)) == values.substr(at * large_tensor_bytes, large_tensor_bytes)));
}

TEST_CASE("a save is not resumed once its source or options have changed") {
  Interrupted run{{}};
  run.options.format = "pt";
  CHECK_CONTAINS(failure_of([&] { run.save(); }).message(), "the source or the options have changed");
  run.options.format = "";
  const auto written = std::filesystem::last_write_time(run.source);
  std::filesystem::last_write_time(run.source, written + std::chrono::seconds{1});
  CHECK(failure_of([&] { run.save(); }).hint() == "leave out --resume to start over");

  std::filesystem::last_write_time(run.source, written);
  const std::string twin = run.inputs.write("other/in.raw", random_bytes(tensor_count * tensor_bytes, 2));
  std::filesystem::last_write_time(twin, written);
  CHECK_CONTAINS(failure_of([&] { run.ferry.open(twin).save(run.dir / "out", run.options); }).message(),
                 "have changed");

  // No refusal has cost the earlier work.
  run.save();
  run.check_whole();
  CHECK_CONTAINS(run.ferry.notices(), "resumed: 400000 of");
}

TEST_CASE("a source of the same size and time is not spliced with the earlier one") {
  for (const std::string_view record : {"today's", "release 1.0's"}) {
    for (const std::string_view way : {"in place", "by a rename", "with its folder"}) {
      CAPTURE(record);
      CAPTURE(way);
      const Interrupted run{{}};
      if (record != "today's") run.forget_files();
      // One byte in the middle of a finished tensor, which no sample would find.
      std::string other = read_file(run.source);
      other.at(2 * tensor_bytes + tensor_bytes / 2) ^= 1;
      const auto written = std::filesystem::last_write_time(run.source);
      const TempDir spare;
      if (way == "in place") run.inputs.write("in.raw", other);
      if (way == "by a rename") std::filesystem::rename(spare.write("in.raw", other), run.source);
      if (way == "with its folder") {
        spare.write("new/in.raw", other);
        std::filesystem::rename(run.inputs.path(), spare / "old");
        std::filesystem::rename(spare / "new", run.inputs.path());
      }
      std::filesystem::last_write_time(run.source, written);
      run.save();
      CHECK_CONTAINS(run.ferry.notices(), "the source is not the one that the interrupted run read");
      check_same_tensors(run.ferry.open(run.dir / "out"), run.ferry.open(run.source));
    }
  }
}

TEST_CASE("the same source is resumed from even if only its bytes can show that") {
  for (const std::string_view doubt : {"a chmod", "a hard link", "a copy", "a record of release 1.0"}) {
    CAPTURE(doubt);
    const Interrupted run{{.format = "pt"}};
    if (doubt == "a chmod") std::filesystem::permissions(run.source, std::filesystem::perms::owner_read);
    if (doubt == "a hard link") std::filesystem::create_hard_link(run.source, run.inputs / "link");
    if (doubt == "a copy") {
      const std::string copy = run.inputs.write("copy", read_file(run.source));
      std::filesystem::last_write_time(copy, std::filesystem::last_write_time(run.source));
      std::filesystem::rename(copy, run.source);
    }
    if (doubt == "a record of release 1.0") run.forget_files();
    run.save();
    run.check_whole();
    CHECK_CONTAINS(run.ferry.notices(), "resumed: 400000 of");
  }
}

TEST_CASE("files that cannot be trusted are written again") {
  for (const std::string_view doubt : {"no --resume", "a restart", "a lost file", "an empty record"}) {
    CAPTURE(doubt);
    Interrupted run{{}};
    if (doubt == "no --resume") run.options.resume = false;
    if (doubt == "an empty record") {
      run.dir.write(".out.ferry-staging/resume", "");
      run.dir.write(".out.ferry-staging/files/stray", "of another run");
    }
    if (doubt == "a restart") run.edit_record(R"("boot":")", R"("boot":"other)");
    if (doubt == "a lost file")
      std::filesystem::remove(run.dir / ".out.ferry-staging/files/model-00001-of-00003.safetensors");
    run.save();
    run.check_whole();
    CHECK(run.line.bytes_read == tensor_count * tensor_bytes);
  }
}

TEST_CASE("synced files are kept across a restart") {
  const Interrupted run{{.sync = true}};
  run.edit_record(R"("boot":")", R"("boot":"other)");
  run.save();
  run.check_whole();
  CHECK(run.line.bytes_read == 2 * tensor_bytes);
}

TEST_CASE("a damaged or newer record is refused and a hopeless failure keeps nothing") {
  const Interrupted run{{}};
  run.edit_record(R"("version":1)", R"("version":2)");
  CHECK_CONTAINS(failure_of([&] { run.save(); }).message(), "a newer version");
  run.edit_record("{", "?");
  CHECK_CONTAINS(failure_of([&] { run.save(); }).message(), "is damaged");
  CHECK(Interrupted{{}, Errc::malformed}.dir.names().empty());
}

TEST_CASE("memory cannot be resumed from") {
  const Ferry ferry;
  const TempDir dir;
  const std::string file = read_file(fixture("checkpoint.pt"));
  CHECK_CONTAINS(failure_of([&] { ferry.open_memory(as_span(file)).save(dir / "out.pt", {.resume = true}); }).message(),
                 "no telling whether its source has changed");
  CHECK(dir.names().empty());
}

}  // namespace
}  // namespace ferry::test
