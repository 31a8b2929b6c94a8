// What a forked child may do with its parent's objects. tests/interop/test_fork.py has those that read by URL.
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <latch>

#include "support/library.hpp"

namespace ferry::test {
namespace {

/// Whether `work` returns true in a forked child. One that hangs is ended by an alarm.
bool holds_in_child(const std::function<bool()>& work) {
  const pid_t child = ::fork();
  if (child == 0) {
    ::alarm(60);
    bool holds = false;
    ferry_error_release(guard([&] { holds = work(); }));
    ::_exit(holds ? 0 : 1);
  }
  int status = 0;
  REQUIRE(::waitpid(child, &status, 0) == child);
  return status == 0;
}

bool is_refused_as_the_parents(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    return error.message().find("belongs to the process that this one was forked from") != std::string::npos;
  }
  return false;
}

/// Holds the first thread that passes until it is opened.
struct Gate {
  void pass() {
    if (has_caught.exchange(true)) return;
    reached.count_down();
    opened.wait();
  }

  std::atomic<bool> has_caught = false;
  std::latch reached{1};
  std::latch opened{1};
};

TEST_CASE("a forked child can neither use nor destroy its parent's writer") {
  const Ferry ferry;
  const TempDir dir;
  const std::string bytes = random_bytes(100'000, 1);
  const Shape shape{bytes.size()};
  std::optional<Writer> writer{std::in_place, ferry, dir / "out/", SaveOptions{.max_shard_bytes = bytes.size()}};
  for (const char* name : {"a", "b", "c"}) writer->append({name, dtype::u8, shape}, as_span(bytes));
  CHECK(holds_in_child([&] {
    const bool refuses = is_refused_as_the_parents([&] {
                           writer->append({"x", dtype::u8, shape}, as_span(bytes));
                         }) &&
                         is_refused_as_the_parents([&] { writer->finish(); });
    writer.reset();
    Writer own{ferry, dir / "own.pt"};
    own.append({"x", dtype::u8, shape}, as_span(bytes));
    own.finish();
    return refuses;
  }));
  writer->append({"d", dtype::u8, shape}, as_span(bytes));
  CHECK(writer->finish().tensor_count == 4);
  const Checkpoint saved = ferry.open(dir / "out");
  for (const char* name : {"a", "b", "c", "d"}) CHECK(read_bytes(saved, name) == bytes);
  CHECK(dir.names() == Names{"out", "own.pt"});
}

TEST_CASE("a forked child can neither publish nor destroy its parent's joint save") {
  const Ferry ferry;
  const TempDir dir;
  const Shape shape{4};
  Rank rank{ferry, 0};
  rank.add({"w", dtype::u8, shape}, {}, "four");
  std::optional<JointSave> joint{std::in_place, ferry, Names{rank.plan()}, dir / "out"};
  const Names results{rank.write(joint->plan())};
  CHECK(holds_in_child([&] {
    const bool refuses = is_refused_as_the_parents([&] { joint->finish(results); });
    joint.reset();
    return refuses;
  }));
  joint->finish(results);
  CHECK(read_bytes(ferry.open(dir / "out"), "w") == "four");
}

TEST_CASE("a forked child does not wait for its parent's task") {
  const Ferry ferry;
  const TempDir dir;
  const Checkpoint source = ferry.open(fixture("checkpoint.pt"));
  Gate gate;
  const auto pause = [&gate](std::uint64_t /*done*/, std::uint64_t /*total*/) {
    gate.pass();
    return true;
  };
  std::optional<Task> task{source.start_save(dir / "out.pt", {.on_progress = pause})};
  gate.reached.wait();
  CHECK(holds_in_child([&] {
    const bool refuses = task->wait_for(UINT64_MAX) && is_refused_as_the_parents([&] { task->wait(); });
    task.reset();
    return refuses;
  }));
  gate.opened.count_down();
  task->wait();
  check_same_tensors(ferry.open(dir / "out.pt"), source);
}

TEST_CASE("a forked child loads a block that its parent is prefetching") {
  struct Gated final : ComputedBytes {
    explicit Gated(Gate& at) : gate(at) {}
    void read(std::uint64_t /*offset*/, std::span<std::byte> buffer) const override {
      gate.pass();
      std::fill(buffer.begin(), buffer.end(), std::byte{7});
    }
    Gate& gate;
  };
  Ferry ferry;
  Gate gate;
  const std::string file = "four";
  const Checkpoint checkpoint = open_described(ferry, file, [&gate](const Source& source, Catalog& catalog) {
    for (const char* name : {"blocks.0.w", "blocks.1.w"})
      catalog.add_dense(name, dtype::u8, {4}, catalog.compute(4, {&source, 1}, std::make_unique<Gated>(gate)), 0);
  });
  std::optional<BlockReader> blocks{std::in_place, checkpoint};
  const auto loads = [&blocks] { return blocks->load(1).front().buffer.bytes().back() == std::byte{7}; };
  blocks->prefetch(1);
  gate.reached.wait();
  CHECK(holds_in_child([&] {
    const bool is_right = loads();
    blocks.reset();
    return is_right;
  }));
  gate.opened.count_down();
  CHECK(loads());
}

TEST_CASE("a forked child and its parent decode into temporary files of their own") {
  const Ferry ferry;
  const TempDir dir;
  const std::string first(100'000, 'a');
  const std::string second(100'000, 'b');
  const std::string third(100'000, 'c');
  const Shape shape{first.size()};
  Checkpoint made = ferry.create();
  made.add_tensor({"first", dtype::u8, shape}, first.data());
  made.add_tensor({"second", dtype::u8, shape}, second.data());
  made.add_tensor({"third", dtype::u8, shape}, third.data());
  made.save(dir / "packed.mega", {.settings = {{"compression", "zstd"}}});
  const Checkpoint packed = ferry.open(dir / "packed.mega");
  // Reading backwards is what sends a compressed tensor to a temporary file.
  const auto read_backwards = [&packed](std::size_t tensor) {
    load_box(packed, tensor, {{90'000}, {1}});
    return char(load_box(packed, tensor, {{50'000}, {1}}).bytes().front());
  };
  CHECK(read_backwards(0) == 'a');
  std::array<int, 2> pipe_ends{};
  REQUIRE(::pipe(pipe_ends.data()) == 0);
  const pid_t child = ::fork();
  if (child == 0) {
    char go = 0;
    ::_exit(::read(pipe_ends[0], &go, 1) == 1 && read_backwards(2) == 'c' && read_backwards(0) == 'a' ? 0 : 1);
  }
  CHECK(read_backwards(1) == 'b');
  REQUIRE(::write(pipe_ends[1], "!", 1) == 1);
  int status = 0;
  REQUIRE(::waitpid(child, &status, 0) == child);
  CHECK(status == 0);
  CHECK(read_bytes(packed, "second") == second);
  for (const int end : pipe_ends) ::close(end);
}

}  // namespace
}  // namespace ferry::test
