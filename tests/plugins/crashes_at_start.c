/* A plugin that takes down whatever process loads it. */
#include <stdlib.h>

#include "ferry/plugin.h"

const ferry_plugin* ferry_plugin_entry(void) { abort(); }
