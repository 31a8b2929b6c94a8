// The hidden folders that publishing makes, named so that a later run and a reader can find them.
#pragma once

#include "os/file.hpp"

namespace ferry::core {

// Each is also the whole name of such a folder that lies inside its destination.
inline constexpr std::string_view staging_suffix = ".ferry-staging";
inline constexpr std::string_view switch_suffix = ".ferry-switch";
/// The link in a switch folder that leads to the side that readers see.
inline constexpr std::string_view switch_link = "current";

os::Path staging_beside(const os::Path& destination);
os::Path switch_beside(const os::Path& destination);
/// Where the new files are made.
os::Path files_in(const os::Path& staging_folder);
/// It exists only while files are moved one by one.
os::Path journal_in(const os::Path& staging_folder);

/// Whether the path is a link through a switch to a file that only the other side has. It counts as absent.
bool is_switched_off(const os::Path& path);

}  // namespace ferry::core
