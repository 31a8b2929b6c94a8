// Fills shards in order up to a size, as transformers does. A tensor above the size gets a shard of its own.
#include "ferry/plugin.hpp"

namespace {

constexpr std::uint64_t default_shard_bytes = 5'000'000'000;

class BySize final : public ferry::Planner {
 public:
  void plan(ferry::Plan& plan) const override {
    const std::uint64_t limit = plan.max_part_bytes() == 0 ? default_shard_bytes : plan.max_part_bytes();
    const ferry::CheckpointView checkpoint = plan.checkpoint();
    std::vector<std::size_t> part_of(checkpoint.size());
    std::size_t part = 0;
    std::uint64_t filled = 0;
    for (std::size_t index = 0; index < checkpoint.size(); ++index) {
      const ferry::TensorInfo tensor = checkpoint.tensor(index);
      if (tensor.tied_to && plan.parts_hold_ties()) {
        part_of[index] = part_of[*tensor.tied_to];
      } else {
        if (filled > 0 && tensor.byte_size > limit - std::min(filled, limit)) {
          ++part;
          filled = 0;
        }
        filled += tensor.byte_size;
        part_of[index] = part;
      }
      plan.assign(index, part_of[index]);
    }
  }
};

}  // namespace

FERRY_PLUGIN(plugin) {
  plugin.add_planner(
      {.name = "by-size", .summary = "Fills shards in order up to a size (5 GB by default)", .priority = 200},
      std::make_shared<BySize>());
}
