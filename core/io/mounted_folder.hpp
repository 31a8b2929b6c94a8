// The members of an archive, as a folder.
#pragma once

#include <map>

#include "io/folder.hpp"

namespace ferry::core {

/// The sources must outlive it. Fails for a name that would lead out of the folder.
std::shared_ptr<const Folder> mounted_folder(std::string name, std::map<std::string, const Source*, std::less<>> files);

}  // namespace ferry::core
