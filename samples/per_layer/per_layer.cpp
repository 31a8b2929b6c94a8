// A planner that gives each layer a shard of its own, so that a pipeline stage fetches only its layers.
// Its priority puts it before the built-in planner, which still gets the plans that this one leaves.
#include <map>

#include "ferry/plugin.hpp"

namespace {

/// "model.layers.7" for "model.layers.7.mlp.weight". Empty for a name without a number.
std::string_view layer_of(std::string_view name) {
  for (const std::string_view step : ferry::split(name, '.')) {
    if (step.find_first_not_of("0123456789") == std::string_view::npos) return {name.begin(), step.end()};
  }
  return {};
}

class PerLayer final : public ferry::Planner {
 public:
  void plan(ferry::Plan& plan) const override {
    // The user asked for shards by size. Assigning nothing passes the plan on.
    if (plan.max_part_bytes() != 0) return;

    const ferry::CheckpointView checkpoint = plan.checkpoint();
    std::map<std::string_view, std::size_t> part_of_layer;
    for (std::size_t index = 0; index < checkpoint.size(); ++index) {
      const std::size_t next_part = part_of_layer.size();
      plan.assign(index, part_of_layer.try_emplace(layer_of(checkpoint.tensor(index).name), next_part).first->second);
    }
  }
};

}  // namespace

FERRY_PLUGIN(plugin) {
  plugin.add_planner({.name = "per-layer", .summary = "One shard for each layer", .priority = 50},
                     std::make_shared<PerLayer>());
}
