#include "ferry/plugin.hpp"

#include "loader.hpp"

FERRY_PLUGIN(plugin) {
  plugin.add_format<ferry::dtensor::Loader>(
      {.name = "dtensor",
       .summary = "A torch.save of DTensors or ShardedTensors from each rank, as FSDP trainers leave them",
       .priority = 104},
      {.traits = FERRY_IS_CONTAINER});
}
