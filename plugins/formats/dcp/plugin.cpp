#include "ferry/plugin.hpp"

#include "loader.hpp"
#include "megatron_loader.hpp"
#include "megatron_writer.hpp"
#include "pieces/last_ranks.hpp"
#include "pieces/replicas.hpp"
#include "torch/dump.hpp"
#include "writer.hpp"

FERRY_PLUGIN(plugin) {
  constexpr std::uint32_t traits = FERRY_IS_CONTAINER | FERRY_HOLDS_PIECES | FERRY_HOLDS_METADATA | FERRY_MIRRORS_TREE;
  // A torch_dist is a DCP too, so this format is asked first.
  plugin.add_format<ferry::megatron::Loader, ferry::megatron::Writer>(
      {.name = "megatron",
       .summary = "Megatron's checkpoints: torch_dist, and for reading its mp_rank folders",
       .priority = 101,
       .options = {ferry::torch::protocol_option, ferry::pieces::from_rank_option}},
      {.traits = traits});
  plugin.add_format<ferry::dcp::Loader, ferry::dcp::Writer>(
      {.name = "dcp",
       .summary = "torch.distributed.checkpoint: .metadata and a .distcp file for each rank",
       .priority = 101,
       .options = {ferry::torch::protocol_option, ferry::pieces::ranks_option, ferry::pieces::from_rank_option}},
      {.traits = traits});
}
