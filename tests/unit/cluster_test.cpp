// How the core shares a save among an executor's processes, here played by threads.
#include <barrier>
#include <numeric>
#include <thread>

#include "ferry/executor.hpp"
#include "ferry/plugin.hpp"
#include "support/library.hpp"

namespace ferry::test {
namespace {

struct Mailbox {
  explicit Mailbox(std::uint32_t count) : messages(count), all_there(count) {}
  Names messages;
  std::barrier<> all_there;
};

class Threads final : public Executor {
 public:
  Threads(Mailbox& mailbox, std::uint32_t rank) : mailbox_(mailbox), rank_(rank) {}
  Place join() override { return {rank_, std::uint32_t(mailbox_.messages.size())}; }
  Names exchange(std::string_view message, const std::function<void()>& /*keep_waiting*/) override {
    mailbox_.messages[rank_] = message;
    mailbox_.all_there.arrive_and_wait();
    Names all = mailbox_.messages;
    mailbox_.all_there.arrive_and_wait();
    return all;
  }

 private:
  Mailbox& mailbox_;
  std::uint32_t rank_;
};

/// Each rank's error, or "". Every rank has another budget, as on a cluster of unlike machines.
Names on_ranks(std::uint32_t count, const std::function<void(Context&, std::uint32_t rank)>& work) {
  Mailbox mailbox{count};
  Names errors(count);
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (std::uint32_t rank = 0; rank < count; ++rank) {
    threads.emplace_back([&, rank] {
      Ferry ferry{1 + rank % 2, (64U << 10U) << rank};
      Plugin plugin;
      plugin.add_executor({.name = "threads"}, std::make_shared<Threads>(mailbox, rank));
      ferry.add_plugin(std::move(plugin));
      try {
        work(ferry, rank);
      } catch (const Error& error) {
        errors[rank] = error.message();
      }
    });
  }
  threads.clear();
  return errors;
}

std::string make_source(const TempDir& dir, const std::string& name, const SaveOptions& options = {}) {
  const Ferry ferry;
  const std::string large = random_bytes(600'000, 1);
  const std::string zeros(200'000, '\0');
  Checkpoint checkpoint = ferry.create();
  checkpoint.add_tensor({"large", dtype::i32, Shape{300, 500}}, large.data());
  checkpoint.add_tensor({"zeros", dtype::f32, Shape{50'000}}, zeros.data());
  checkpoint.add_tensor({"scalar", dtype::u8, {}}, "x");
  checkpoint.save(dir / name, options);
  return dir / name;
}

void check_same_files(const TempDir& one, const TempDir& other) {
  REQUIRE(one.names("out") == other.names("out"));
  for (const std::string& name : one.names("out"))
    CHECK(read_file(one / ("out/" + name)) == read_file(other / ("out/" + name)));
}

TEST_CASE("several ranks write the bytes that one process does") {
  const TempDir dir;
  const Names sources{
      make_source(dir, "in.pt"),
      make_source(dir, "columns", {.format = "dcp", .settings = {{"ranks", "3"}, {"split", "large=1"}}})};
  for (const std::string& source : sources) {
    for (SaveOptions options : std::vector<SaveOptions>{{.format = "pt", .dtype = "f64"},
                                                        {.max_shard_bytes = 300'000},
                                                        {.format = "mega", .settings = {{"checksum", "sha256"}}},
                                                        {.format = "mega", .settings = {{"compression", "zstd"}}},
                                                        {.format = "dcp", .settings = {{"ranks", "2"}}}}) {
      CAPTURE(options.format);
      const TempDir alone;
      const TempDir shared;
      const ferry_save_result expected = Ferry{}.open(source).save(alone / "out", options);
      options.executor = "threads";
      CHECK(on_ranks(3, [&](const Context& context, std::uint32_t rank) {
              const ferry_save_result result = context.open(source).save(shared / "out", options);
              CHECK(result.rank == rank);
              CHECK(result.byte_count == expected.byte_count);
            }) == Names(3));
      check_same_files(alone, shared);
    }
  }
}

TEST_CASE("ranks with unlike budgets cut columns and transposed tensors alike") {
  constexpr std::uint64_t side = 300;
  const std::string stored = random_bytes(side * side * 4, 1);
  const auto describe = [](const Source& source, Catalog& catalog) {
    catalog.add_chunk(catalog.add_tensor({"transposed", dtype::i32, Shape{side, side}}), {source, 0, Shape{1, side}});
    for (std::uint64_t column = 0; column < side; ++column) {
      catalog.add_chunk(catalog.add_tensor({concat('c', column), dtype::i32, Shape{side}}),
                        {source, 4 * column, Shape{side}});
    }
  };
  const TempDir dir;
  Ferry ferry;
  open_described(ferry, stored, describe).save(dir / "alone.pt");
  CHECK(on_ranks(3, [&](Context& context, std::uint32_t /*rank*/) {
          open_described(context, stored, describe).save(dir / "shared.pt", {.executor = "threads"});
        }) == Names(3));
  CHECK((read_file(dir / "shared.pt") == read_file(dir / "alone.pt")));
}

TEST_CASE("each rank reads an equal share of the bytes") {
  const TempDir dir;
  const std::string file = read_file(make_source(dir, "in.pt"));
  std::array<std::uint64_t, 4> bytes_read{};
  CHECK(on_ranks(4, [&](const Context& context, std::uint32_t rank) {
          const auto read_at = [&](std::uint64_t offset, std::span<std::byte> buffer) {
            bytes_read.at(rank) += buffer.size();
            std::memcpy(buffer.data(), &file[offset], buffer.size());
          };
          const Checkpoint checkpoint = context.open_stream({.read_at = read_at, .size = file.size()});
          bytes_read.at(rank) = 0;
          checkpoint.save(dir / "out.safetensors", {.executor = "threads"});
        }) == Names(4));
  CHECK(std::accumulate(bytes_read.begin(), bytes_read.end(), 0UL) == 800'001);
  for (const std::uint64_t share : bytes_read) CHECK(double(share) == doctest::Approx(200'000).epsilon(0.1));
}

TEST_CASE("when one rank fails all do and nothing is published") {
  const TempDir dir;
  const TempDir out;
  const std::string sound = make_source(dir, "in.pt");
  std::string bytes = read_file(sound);
  bytes[500'000] ^= 1;
  const std::string damaged = dir.write("damaged.pt", bytes);
  const auto check_all_say = [&](const std::string& text,
                                 const std::function<void(const Context&, std::uint32_t)>& work) {
    for (const std::string& error : on_ranks(3, work)) CHECK_CONTAINS(error, text);
    CHECK(out.names().empty());
  };
  check_all_say("fails its CRC-32", [&](const Context& context, std::uint32_t) {
    context.open(damaged).save(out / "m", {.executor = "threads"});
  });
  check_all_say("rank 2 would write other bytes", [&](const Context& context, std::uint32_t rank) {
    context.open(sound).save(out / "m", {.dtype = rank == 2 ? "f16" : "bf16", .executor = "threads"});
  });
  check_all_say("on rank 1: cancelled", [&](const Context& context, std::uint32_t rank) {
    context.open(sound).save(
        out / "m", {.on_progress = [rank](std::uint64_t, std::uint64_t) { return rank != 1; }, .executor = "threads"});
  });
  check_all_say("on rank 0: '" + damaged + "' already exists", [&](const Context& context, std::uint32_t) {
    context.open(sound).save(damaged, {.executor = "threads"});
  });
}

}  // namespace
}  // namespace ferry::test
