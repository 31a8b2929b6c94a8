// A part of a folder, as a folder.
#pragma once

#include "io/folder.hpp"

namespace ferry::core {

/// `prefix` is empty or ends in a slash. Listings go down `most_depth` levels at most.
std::shared_ptr<const Folder> subfolder(std::shared_ptr<const Folder> whole, std::string prefix, unsigned most_depth);

}  // namespace ferry::core
