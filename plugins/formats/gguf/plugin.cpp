#include "ferry/plugin.hpp"

#include "loader.hpp"
#include "writer.hpp"

FERRY_PLUGIN(plugin) {
  plugin.add_format<ferry::gguf::Loader, ferry::gguf::Writer>(
      {.name = "gguf",
       .summary = "GGUF, the container of ggml and llama.cpp",
       .priority = 160,
       .options = {{"split", "whole|part", "Of a split model, read every part or only this one (default whole)",
                    FERRY_OPTION_READ},
                   {"alignment", "BYTES", "Start each tensor on a multiple of this power of two (default 32)",
                    FERRY_OPTION_WRITE}}},
      {.suffixes = ".gguf", .traits = FERRY_HOLDS_METADATA | FERRY_HOLDS_TYPED_METADATA});
}
