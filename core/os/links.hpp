// Symbolic links.
#pragma once

#include <string_view>

#include "os/file.hpp"

namespace ferry::os {

/// Fails if the name is taken, or the file system has no symbolic links.
void make_symlink(const std::string& target, const Path& path);
/// The text of a link. Empty if the path is missing or is no link.
std::string link_target(const Path& path);
/// Returns false for a link to a folder.
bool is_real_folder(const Path& path);
/// The first subfolder on the way from `folder` to the file `name` that is a link. Empty if there is none.
std::string link_on_way(const Path& folder, std::string_view name);

}  // namespace ferry::os
