// Random N-d layouts through every step of resharding, against a naive reference.
#include <deque>

#include "ferry/names.hpp"
#include "ferry/ranks.hpp"
#include "support/boxes.hpp"

namespace ferry::test {
namespace {

struct Reference {
  std::string name;
  Dtype type;
  Shape shape;
  std::string bytes;

  std::string in(const Box& box) const { return naive_box(bytes, shape, type.block_bytes, box); }
};

std::vector<Reference> random_tensors(std::mt19937& random) {
  constexpr std::array types{dtype::u8, dtype::bf16, dtype::f32, dtype::i64};
  std::vector<Reference> tensors;
  for (int index = 0; index < 4; ++index) {
    Reference tensor{concat('t', index), types.at(random() % types.size()), random_shape(6000, random), {}};
    tensor.bytes = random_bytes(byte_size(tensor.type, tensor.shape), unsigned(random()));
    tensors.push_back(std::move(tensor));
  }
  return tensors;
}

/// Gives each box to a random rank, and some to a second one as a replica.
void save_from_ranks(const Context& context, const std::vector<Reference>& tensors, const std::string& folder,
                     const char* format, std::mt19937& random) {
  std::vector<Rank> ranks;
  for (std::uint32_t number = 0, count = 1 + random() % 5; number < count; ++number)
    ranks.emplace_back(context, number);
  std::deque<std::string> held;
  for (const Reference& tensor : tensors) {
    for (const Box& box : random_tiling(all_of(tensor.shape), int(random() % 6), random)) {
      held.push_back(tensor.in(box));
      for (auto copies = 1 + random() % 2; copies > 0; --copies)
        ranks[random() % ranks.size()].add({tensor.name, tensor.type, tensor.shape}, box, held.back().data());
    }
  }
  Names messages(ranks.size());
  std::transform(ranks.begin(), ranks.end(), messages.begin(), [](const Rank& rank) { return rank.plan(); });
  JointSave joint{context, messages, folder, {.format = format}};
  std::transform(ranks.begin(), ranks.end(), messages.begin(),
                 [&](const Rank& rank) { return rank.write(joint.plan()); });
  joint.finish(messages);
}

void check_boxes(const Checkpoint& checkpoint, const std::vector<Reference>& tensors, std::mt19937& random) {
  std::vector<Read> reads;
  std::deque<std::string> buffers;
  Names expected;
  for (const Reference& tensor : tensors) {
    REQUIRE(shape_of(checkpoint, tensor.name) == tensor.shape);
    for (const Box& box : {all_of(tensor.shape), random_box(tensor.shape, random), random_box(tensor.shape, random)}) {
      expected.push_back(tensor.in(box));
      reads.push_back(
          {*checkpoint.find(tensor.name), box, writable(buffers.emplace_back(expected.back().size(), '?'))});
    }
  }
  read_boxes(checkpoint, reads);
  CHECK(std::equal(buffers.begin(), buffers.end(), expected.begin()));
}

/// Puts the nth box of each tensor into the nth part.
class GivenBoxes final : public Planner {
 public:
  void plan(Plan& plan) const override {
    for (const auto& [name, tiling] : boxes) {
      for (std::size_t part = 0; part < tiling.size(); ++part)
        plan.assign({*plan.checkpoint().find(name), tiling[part].origin, tiling[part].extent}, part);
    }
  }

  std::map<std::string, std::vector<Box>> boxes;
};

TEST_CASE("random layouts reshard as a naive reference does") {
  for (unsigned seed = 0; seed < 60; ++seed) {
    CAPTURE(seed);
    std::mt19937 random{seed};
    const TempDir dir;
    Ferry ferry{1 + seed % 3, seed % 2 == 0 ? 0U : 48U << 10U};
    const auto planner = std::make_shared<GivenBoxes>();
    Plugin plugin;
    plugin.add_planner({.name = "given"}, planner);
    ferry.add_plugin(std::move(plugin));

    const std::vector<Reference> tensors = random_tensors(random);
    save_from_ranks(ferry, tensors, dir / "first", seed % 4 < 2 ? "dcp" : "hf-shards", random);
    const Checkpoint first = ferry.open(dir / "first");
    check_boxes(first, tensors, random);

    for (const Reference& tensor : tensors)
      planner->boxes[tensor.name] = random_tiling(all_of(tensor.shape), int(random() % 6), random);
    first.save(dir / "hf", {.format = "hf-shards"});
    first.save(dir / "dcp", {.format = "dcp"});
    for (const Reference& tensor : tensors) {
      const std::vector<Box>& tiling = planner->boxes[tensor.name];
      const std::size_t part = random() % tiling.size();
      const std::string file = dir / concat("hf/shard-", five_digits(part + 1), "-model-00001-of-00001.safetensors");
      CHECK(read_bytes(ferry.open(file, {.format = "safetensors"}), tensor.name) == tensor.in(tiling[part]));
    }
    for (const char* resharded : {"hf", "dcp"}) {
      check_boxes(ferry.open(dir / resharded), tensors, random);
      ferry.open(dir / resharded).save(dir / concat(resharded, ".pt"));
      check_boxes(ferry.open(dir / concat(resharded, ".pt")), tensors, random);
    }
  }
}

TEST_CASE("a planner that leaves a hole or an overlap is refused") {
  Ferry ferry;
  const TempDir dir;
  const auto planner = std::make_shared<GivenBoxes>();
  Plugin plugin;
  plugin.add_planner({.name = "given"}, planner);
  ferry.add_plugin(std::move(plugin));
  const std::string bytes(12, 'x');
  Checkpoint checkpoint = ferry.create();
  checkpoint.add_tensor({"w", dtype::u8, Shape{3, 4}}, bytes.data());
  const auto refusal = [&](std::vector<Box> boxes, const char* format = "") {
    planner->boxes["w"] = std::move(boxes);
    return failure_of([&] { checkpoint.save(dir / "out", {.format = format}); }).message();
  };
  CHECK_CONTAINS(refusal({{{0, 0}, {2, 4}}}), "region of shape [1, 4] at [2, 0] of tensor 'w' to no part");
  CHECK_CONTAINS(refusal({{{0, 0}, {2, 4}}, {{1, 0}, {2, 4}}}), "region of shape [1, 4] at [1, 0] of tensor 'w' twice");
  CHECK_CONTAINS(refusal({{{0, 0}, {4, 4}}}), "reaches outside the shape [3, 4]");
  CHECK_CONTAINS(refusal({{{0, 0}, {2, 4}}, {{2, 0}, {1, 4}}}, "index"), "'index' cannot hold a tensor in pieces");
  CHECK(dir.names().empty());
}

}  // namespace
}  // namespace ferry::test
