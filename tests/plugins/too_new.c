/* A plugin from a future whose ABI this core cannot know. */
#include "ferry/plugin.h"

static const ferry_plugin plugin = {.struct_size = sizeof plugin, .abi_version = FERRY_ABI_VERSION + 1};

const ferry_plugin* ferry_plugin_entry(void) { return &plugin; }
