// Replacing the checkpoint in a folder in one step.
#pragma once

#include "publish/publish.hpp"

namespace ferry::core {

/// Gives the staged folder a link to each file that stays, and has it stand in for the destination while that gets the
/// new files. Returns false, with the destination untouched, if it cannot, or the file system cannot swap two folders.
bool exchange_folders(const Passage& passage, const std::vector<std::string>& names,
                      const std::vector<std::string>& replaced);

}  // namespace ferry::core
