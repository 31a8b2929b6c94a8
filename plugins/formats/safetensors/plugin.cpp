#include "ferry/plugin.hpp"

#include "loader.hpp"
#include "safetensors/contents.hpp"
#include "writer.hpp"

FERRY_PLUGIN(plugin) {
  plugin.add_format<ferry::safetensors::Loader, ferry::safetensors::Writer>(
      {.name = "safetensors",
       .summary = "Hugging Face safetensors",
       .priority = 105,
       .options = {ferry::safetensors::trailing_bytes_option}},
      {.suffixes = ".safetensors .sft", .traits = FERRY_HOLDS_METADATA});
}
