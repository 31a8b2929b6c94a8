// Replacing the checkpoint in a folder in one step.
#pragma once

#include "save/publish.hpp"

namespace ferry::core {

/// Gives the staged folder a link to each file that stays, and swaps the two folders. Returns false, with the
/// destination untouched, if the one cannot stand in for the other or the file system cannot swap them.
bool exchange_folders(const Passage& passage, const std::vector<std::string>& names,
                      const std::vector<std::string>& replaced);

}  // namespace ferry::core
