// Plugins on disk. This is the only user of Boost.DLL.
#pragma once

#include "ferry/plugin.h"
#include "os/file.hpp"

namespace ferry::core {

/// A started plugin. Dropping the last copy releases it, and then unloads its shared object.
using StartedPlugin = std::shared_ptr<const ferry_plugin>;

/// Takes over a plugin that is part of the program.
StartedPlugin adopt_plugin(const ferry_plugin* plugin);
/// Binding a plugin's symbols at once finds a missing one before it is called, and takes most of the time of loading.
/// The plugins that every start loads need not be: ferry_add_plugin links none that lacks a symbol.
enum class Binding { now, on_first_call };

StartedPlugin load_plugin(const os::Path& shared_object, const ferry_host* host, Binding binding = Binding::now);

bool is_shared_object_name(std::string_view name);
/// Found relative to the library, so that an installed tree can be moved.
os::Path installed_plugin_folder();

}  // namespace ferry::core
