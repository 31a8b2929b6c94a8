#include "ferry/plugin.hpp"

#include "flex_loader.hpp"
#include "params_loader.hpp"
#include "params_writer.hpp"
#include "pieces/last_ranks.hpp"

FERRY_PLUGIN(plugin) {
  using namespace ferry::paddle;
  plugin.add_format<ParamsLoader, ParamsWriter>(
      {.name = params_format,
       .summary = "paddle.save",
       .priority = 180,
       .options = {{"protocol", "2|3|4|5", "The pickle protocol (default 4)", FERRY_OPTION_WRITE}}},
      {.suffixes = ".pdparams .pdopt",
       .traits = FERRY_HOLDS_TREE | FERRY_HOLDS_TIES,
       .folder_file_name = "model_state.pdparams"});
  plugin.add_format<FlexLoader>(
      {.name = "paddle-flex",
       .summary = "Paddle's distributed checkpoint: ID.metadata and a file for each rank",
       .priority = 102,
       .options = {{"save-id", "ID", "Which of a folder's saves to read (default the highest)", FERRY_OPTION_READ},
                   ferry::pieces::ranks_option}},
      {.traits = FERRY_IS_CONTAINER});
}
