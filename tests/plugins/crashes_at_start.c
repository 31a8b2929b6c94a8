/* A plugin that takes down whatever process loads it. */
#include <stdlib.h>

#include "ferry/plugin.h"

ferry_error* ferry_plugin_entry(const ferry_host* host, const ferry_plugin** plugin) {
  (void)host;
  (void)plugin;
  abort();
}
