// Reading a folder into which a journal has moved only some of the new files.
#pragma once

#include "io/folder.hpp"

namespace ferry::core {

/// The folder at `path`, which `present` shows as it is, as it will be once every journal for it has been followed. New
/// files that have not arrived are read from the staging folder, and nothing is written. Fails if a journal no longer
/// fits the files.
std::shared_ptr<const Folder> published_folder(const os::Path& path, std::shared_ptr<const Folder> present);

}  // namespace ferry::core
