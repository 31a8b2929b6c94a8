#include "ferry/plugin.hpp"

#include "loader.hpp"
#include "pieces/last_ranks.hpp"
#include "pieces/replicas.hpp"
#include "torch/dump.hpp"
#include "writer.hpp"

FERRY_PLUGIN(plugin) {
  plugin.add_format<ferry::dcp::Loader, ferry::dcp::Writer>(
      {.name = "dcp",
       .summary = "torch.distributed.checkpoint: .metadata and a .distcp file for each rank",
       .priority = 101,
       .options = {ferry::torch::protocol_option, ferry::pieces::ranks_option, ferry::pieces::from_rank_option}},
      {.traits = FERRY_IS_CONTAINER | FERRY_HOLDS_PIECES | FERRY_HOLDS_METADATA | FERRY_MIRRORS_TREE});
}
