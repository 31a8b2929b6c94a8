// Where output is staged, so that a later run finds it again and a reader sees that a move is unfinished.
#pragma once

#include "os/file.hpp"

namespace ferry::core {

/// Also the whole name of a staging folder that lies inside its destination.
inline constexpr std::string_view staging_suffix = ".ferry-staging";

os::Path staging_beside(const os::Path& destination);
/// It exists only while files are moved one by one.
os::Path journal_in(const os::Path& staging_folder);

/// Fails if a conversion has moved only some of its files into this folder.
void require_no_unfinished_move(const os::Path& folder);

}  // namespace ferry::core
