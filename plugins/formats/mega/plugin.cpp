#include "ferry/plugin.hpp"

#include "loader.hpp"
#include "writer.hpp"

FERRY_PLUGIN(plugin) {
  plugin.add_format<ferry::mega::Loader, ferry::mega::Writer>(
      {.name = "mega",
       .summary = "MEGA, as megatensors and TensorPlay use it",
       .priority = 100,
       .options = {{"checksum", "crc32|sha256|none", "Of each tensor (default crc32)", FERRY_OPTION_WRITE},
                   {"payload-checksum", "none|crc32|sha256", "Of each file's whole payload (default none)",
                    FERRY_OPTION_WRITE},
                   {"compression", "none|zstd", "Of each tensor (default none)", FERRY_OPTION_WRITE},
                   {"level", "1..22", "The zstd level (default 3)", FERRY_OPTION_WRITE},
                   {"max-percent", "1..100", "Store a tensor plain unless it compresses to this share (default 98)",
                    FERRY_OPTION_WRITE},
                   {"shuffle", "true|false", "Group bytes by their place in an element first (default false)",
                    FERRY_OPTION_WRITE},
                   {"alignment", "BYTES", "Of the payload's start (default 4096)", FERRY_OPTION_WRITE}}},
      {.suffixes = ".mega",
       .traits = FERRY_HOLDS_METADATA | FERRY_HOLDS_TYPED_METADATA | FERRY_HOLDS_LOCATIONS | FERRY_MIRRORS_TREE});
}
