/* A plugin from a future whose ABI this core cannot know. */
#include "ferry/plugin.h"

static const ferry_plugin plugin = {.struct_size = sizeof plugin, .abi_version = FERRY_ABI_VERSION + 1};

ferry_error* ferry_plugin_entry(const ferry_host* host, const ferry_plugin** started) {
  (void)host;
  *started = &plugin;
  return NULL;
}
