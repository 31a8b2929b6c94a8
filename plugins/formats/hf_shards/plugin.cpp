#include "ferry/plugin.hpp"

#include "loader.hpp"
#include "pieces/last_ranks.hpp"
#include "safetensors/contents.hpp"
#include "writer.hpp"

// It goes before dcp, to be the default for tensors in pieces.
FERRY_PLUGIN(plugin) {
  plugin.add_format<ferry::hf_shards::Loader, ferry::hf_shards::Writer>(
      {.name = "hf-shards",
       .summary = "A safetensors file for each rank, as torch's HuggingFaceStorageWriter saves them",
       .priority = 100,
       .options = {ferry::safetensors::trailing_bytes_option, ferry::pieces::ranks_option,
                   ferry::hf_shards::subfolder_option}},
      {.traits = FERRY_IS_CONTAINER | FERRY_HOLDS_PIECES});
}
