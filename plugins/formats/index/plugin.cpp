#include "ferry/plugin.hpp"

#include "loader.hpp"
#include "writer.hpp"

FERRY_PLUGIN(plugin) {
  plugin.add_format<ferry::index::Loader, ferry::index::Writer>(
      {.name = "index", .summary = "A model folder, or shards of any format with a JSON index", .priority = 150},
      {.suffixes = ".index.json", .traits = FERRY_IS_CONTAINER});
}
