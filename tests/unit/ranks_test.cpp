// Saving from several ranks through the public API.
#include "ferry/ranks.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <deque>
#include <future>

#include "support/boxes.hpp"

namespace ferry::test {
namespace {

using Floats = std::vector<float>;

const Shape matrix{4, 2};
const Shape vector{2};

/// Two rows of "w" each, and "b" on both.
struct Trainer {
  Trainer(const Context& context, std::uint32_t number) : rank(context, number), rows(4) {
    std::iota(rows.begin(), rows.end(), 4 * number);
    rank.add({"w", dtype::f32, matrix}, {{2UL * number, 0}, {2, 2}}, rows.data());
    rank.add({"b", dtype::f32, vector}, {}, bias.data());
  }

  Rank rank;
  Floats rows;
  Floats bias{-1, -2};
};

void check_model(const Checkpoint& checkpoint) {
  CHECK(read_as<float>(checkpoint, "w") == Floats{0, 1, 2, 3, 4, 5, 6, 7});
  CHECK(read_as<float>(checkpoint, "b") == Floats{-1, -2});
}

/// What `work` returns in a process of its own.
std::string in_child(const TempDir& dir, const std::function<std::string()>& work) {
  const pid_t child = ::fork();
  if (child == 0) ::_exit(guard([&] { dir.write("message", work()); }) == nullptr ? 0 : 1);
  int status = 0;
  REQUIRE(::waitpid(child, &status, 0) == child);
  REQUIRE(status == 0);
  return read_file(dir / "message");
}

TEST_CASE("ranks in separate processes save together and a replica is written once") {
  for (const char* format : {"hf-shards", "dcp"}) {
    const TempDir dir;
    const TempDir mail;
    const Ferry ferry;
    Names messages;
    for (const std::uint32_t number : {1U, 0U})
      messages.push_back(in_child(mail, [&] { return Trainer{Context{}, number}.rank.plan(); }));
    JointSave joint{ferry, messages, dir / "step", {.format = format}};
    for (const std::uint32_t number : {0U, 1U})
      messages[number] = in_child(mail, [&] { return Trainer{Context{}, number}.rank.write(joint.plan()); });
    CHECK(dir.names() == Names{".step.ferry-staging"});
    CHECK(view(joint.finish(messages).format) == format);
    CHECK(dir.names() == Names{"step"});
    const Checkpoint saved = ferry.open(dir / "step");
    check_model(saved);
    CHECK(tensor_named(saved, "w").chunk_count == 2);
    CHECK(tensor_named(saved, "b").chunk_count == 1);
    CHECK(ferry.verify(dir / "step").findings.empty());
  }
}

TEST_CASE("the finish can consolidate and cast") {
  const TempDir dir;
  const Ferry ferry;
  const Trainer first{ferry, 0};
  const Trainer second{ferry, 1};
  const Names plans{first.rank.plan(), second.rank.plan()};
  JointSave joint{
      ferry, plans, dir / "model/sharded", {.dtype = "f64"}, Consolidation{dir / "model", {.dtype = "f32"}}};
  CHECK(joint.finish({first.rank.write(joint.plan()), second.rank.write(joint.plan())}).tensor_count == 2);
  CHECK(dir.names("model") == Names{"model.safetensors", "sharded"});
  check_model(ferry.open(dir / "model/model.safetensors"));
  CHECK(read_as<double>(ferry.open(dir / "model/sharded"), "b") == std::vector<double>{-1, -2});

  const Error taken = failure_of([&] { JointSave{ferry, plans, dir / "other", {}, Consolidation{dir / "model"}}; });
  CHECK(taken.code() == Errc::exists);
  CHECK(dir.names() == Names{"model"});
}

TEST_CASE("replicas are spread over the ranks") {
  const TempDir dir;
  const Ferry ferry;
  const Floats values(100);
  std::vector<Rank> ranks;
  for (std::uint32_t number = 0; number < 2; ++number) {
    ranks.emplace_back(ferry, number);
    for (int index = 0; index < 6; ++index)
      ranks.back().add({concat('t', index), dtype::f32, Shape{100}}, {}, values.data());
  }
  JointSave joint{ferry, {ranks[0].plan(), ranks[1].plan()}, dir / "out"};
  joint.finish({ranks[0].write(joint.plan()), ranks[1].write(joint.plan())});
  for (const std::string& file : dir.names("out"))
    CHECK(ferry.open(dir / ("out/" + file), {.format = "safetensors"}).size() == 3);
}

TEST_CASE("an item's data is supplied when it is due and released before the next") {
  const TempDir dir;
  const Ferry ferry;
  Rank rank{ferry, 0};
  for (const char* name : {"a", "b", "c"}) rank.add({name, dtype::f32, vector}, {}, nullptr);
  JointSave joint{ferry, {rank.plan()}, dir / "out", {.format = "dcp"}};
  CHECK_CONTAINS(failure_of([&] { rank.write(joint.plan()); }).message(), "tensor 'a': it was added without data");

  std::weak_ptr<Floats> last;
  const auto supply = [&last](std::size_t item) {
    CHECK(last.expired());
    const auto values = std::make_shared<Floats>(2, float(item));
    last = values;
    return Memory{values->data(), values};
  };
  joint.finish({rank.write(joint.plan(), {.supply = supply})});
  CHECK(read_as<float>(ferry.open(dir / "out"), "c") == Floats{2, 2});
}

TEST_CASE("the ranks' other values are merged and a difference is reported") {
  const TempDir dir;
  const Ferry ferry;
  std::deque<Trainer> trainers;
  for (std::uint32_t number = 0; number < 2; ++number) {
    Value tree = Value::dict();
    tree.append("step", Value::integer(7 + number));
    tree.append(concat("seed", number), Value::integer(number));
    trainers.emplace_back(ferry, number).rank.set_tree(tree);
    trainers.back().rank.set_metadata("run", Value::string("first"));
    trainers.back().rank.set_metadata("run", Value::string("second"));
  }
  JointSave joint{ferry, {trainers[0].rank.plan(), trainers[1].rank.plan()}, dir / "out"};
  joint.finish({trainers[0].rank.write(joint.plan()), trainers[1].rank.write(joint.plan())});
  CHECK_CONTAINS(ferry.notices(), "the lowest rank's are saved: 'step'\n");
  const Checkpoint saved = ferry.open(dir / "out");
  const Value tree = saved.tree();
  CHECK(*tree.find("step") == Value::integer(7));
  CHECK(*tree.find("seed1") == Value::integer(1));
  CHECK(*tree.find("w") == Value::tensor("w"));
  CHECK(saved.metadata().find("run")->text == "second");
}

TEST_CASE("local plans that do not fit together are refused with the tensor and the region") {
  const TempDir dir;
  const Ferry ferry;
  const Trainer first{ferry, 0};
  const auto refusal = [&](const Dtype& type, const Shape& shape, const Box& box, std::uint32_t number = 1) {
    Rank other{ferry, number};
    other.add({"w", type, shape}, box, nullptr);
    return failure_of([&] { JointSave{ferry, {first.rank.plan(), other.plan()}, dir / "out"}; }).message();
  };
  CHECK_CONTAINS(refusal(dtype::f32, matrix, {{2, 0}, {1, 2}}),
                 "tensor 'w': the region of shape [1, 2] at [3, 0] is missing");
  CHECK_CONTAINS(refusal(dtype::f32, matrix, {{1, 0}, {3, 2}}),
                 "'rank 0' and 'rank 1' overlap in the region of shape [1, 2] at [1, 0]");
  CHECK_CONTAINS(refusal(dtype::i32, matrix, {{2, 0}, {2, 2}}),
                 "tensor 'w' is F32 [4, 2] on rank 0, but I32 [4, 2] on rank 1");
  CHECK_CONTAINS(refusal(dtype::f32, {5, 2}, {{2, 0}, {3, 2}}), "but F32 [5, 2] on rank 1");
  CHECK_CONTAINS(refusal(dtype::f32, matrix, {{2, 0}, {2, 2}}, 0), "one from each of the ranks 0 to 1");
  CHECK_CONTAINS(refusal(dtype::f32, matrix, {{2, 0}, {2, 2}}, 2), "one from each of the ranks 0 to 1");
  for (const std::string& damaged :
       {std::string{"{"}, replaced(first.rank.plan(), "[2,2]", "[9,2]"), replaced(first.rank.plan(), "[2,2]", "[2]")})
    CHECK_CONTAINS(failure_of([&] { JointSave{ferry, {damaged}, dir / "out"}; }).message(), "local plan 0: ");
  CHECK(dir.names().empty());
}

TEST_CASE("nothing is published without every rank's result from this very save") {
  const TempDir dir;
  const Ferry ferry;
  Trainer first{ferry, 0};
  const Trainer second{ferry, 1};
  const Names plans{first.rank.plan(), second.rank.plan()};
  std::string old_plan;
  std::string old_result;
  {
    const JointSave abandoned{ferry, plans, dir / "out"};
    old_plan = abandoned.plan();
    old_result = second.rank.write(old_plan);
  }
  CHECK(dir.names().empty());

  JointSave joint{ferry, plans, dir / "out"};
  CHECK_CONTAINS(failure_of([&] { second.rank.write(old_plan); }).message(), "is not under way");
  const std::string result = first.rank.write(joint.plan());
  CHECK_CONTAINS(failure_of([&] { joint.finish({result, result}); }).message(), "no result from rank 1");
  CHECK_CONTAINS(failure_of([&] { joint.finish({result, old_result}); }).message(), "result 1 is from another save");
  first.rank.add({"late", dtype::f32, vector}, {}, nullptr);
  CHECK_CONTAINS(failure_of([&] { first.rank.write(joint.plan()); }).message(), "not made from what rank 0 holds now");
  CHECK(dir.names() == Names{".out.ferry-staging"});

  joint.finish({result, second.rank.write(joint.plan())});
  check_model(ferry.open(dir / "out"));
  CHECK_CONTAINS(failure_of([&] { joint.finish({}); }).message(), "the save is over");
}

TEST_CASE("a save runs in the background until it is waited on or cancelled") {
  const TempDir dir;
  const Ferry ferry;
  for (const bool cancels : {true, false}) {
    std::promise<void> go;
    const auto hold = [released = go.get_future().share()](std::uint64_t, std::uint64_t) {
      released.wait();
      return true;
    };
    const Task task = ferry.open(fixture("checkpoint.pt")).start_save(dir / "out.pt", {.on_progress = hold});
    CHECK_FALSE(task.wait_for(20));
    if (cancels) task.cancel();
    go.set_value();
    if (cancels) {
      CHECK(failure_of([&] { task.wait(); }).code() == Errc::cancelled);
      CHECK(dir.names().empty());
    } else {
      CHECK(task.wait().file_count == 1);
      check_same_tensors(ferry.open(dir / "out.pt"), ferry.open(fixture("checkpoint.pt")));
    }
  }
}

TEST_CASE("ranks write in the background") {
  const TempDir dir;
  const Ferry ferry;
  const Trainer first{ferry, 0};
  const Trainer second{ferry, 1};
  JointSave joint{ferry, {first.rank.plan(), second.rank.plan()}, dir / "out"};
  Names results(2);
  const Task one = first.rank.start_write(joint.plan(), results[0]);
  const Task other = second.rank.start_write(joint.plan(), results[1]);
  one.wait();
  other.wait();
  joint.finish(results);
  check_model(ferry.open(dir / "out"));
}

}  // namespace
}  // namespace ferry::test
