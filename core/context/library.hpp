// Plugins on disk. This is the only user of Boost.DLL.
#pragma once

#include "ferry/plugin.h"
#include "os/file.hpp"

namespace ferry::core {

/// A started plugin. Dropping the last copy releases it, and then unloads its shared object.
using StartedPlugin = std::shared_ptr<const ferry_plugin>;

/// Takes over a plugin that is part of the program.
StartedPlugin adopt_plugin(const ferry_plugin* plugin);
StartedPlugin load_plugin(const os::Path& shared_object, const ferry_host* host);

bool is_shared_object_name(const os::Path& path);
/// Found relative to the library, so that an installed tree can be moved.
os::Path installed_plugin_folder();

}  // namespace ferry::core
