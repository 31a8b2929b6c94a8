#include "ferry/plugin.hpp"

#include "loader.hpp"
#include "writer.hpp"

FERRY_PLUGIN(plugin) {
  plugin.add_format<ferry::safetensors::Loader, ferry::safetensors::Writer>(
      {.name = "safetensors",
       .summary = "Hugging Face safetensors",
       .priority = 100,
       .options = {{"trailing-bytes", "refuse|ignore", "What to do with bytes after the last tensor (default refuse)",
                    FERRY_OPTION_READ}}},
      {.suffixes = ".safetensors .sft", .traits = FERRY_HOLDS_METADATA});
}
