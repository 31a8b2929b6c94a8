#include "ferry/plugin.hpp"

#include "loader.hpp"
#include "pieces/last_ranks.hpp"
#include "pieces/replicas.hpp"

FERRY_PLUGIN(plugin) {
  plugin.add_format<ferry::dtensor::Loader>(
      {.name = "dtensor",
       .summary = "A torch.save of DTensors or ShardedTensors from each rank, as FSDP trainers leave them",
       .priority = 104,
       .options = {ferry::pieces::ranks_option, ferry::pieces::from_rank_option}},
      {.traits = FERRY_IS_CONTAINER});
}
