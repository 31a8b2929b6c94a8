/* A plugin whose entry point fails, with an error in the plugin's own memory. */
#include "ferry/plugin.h"

ferry_error* ferry_plugin_entry(const ferry_host* host, const ferry_plugin** plugin) {
  static ferry_error error = {sizeof error, FERRY_ERROR_PLUGIN, "no accelerator was found", NULL, NULL};
  (void)host;
  (void)plugin;
  return &error;
}
