// Reading a tar archive.
#pragma once

#include <map>

#include "ferry/session.hpp"
#include "ferry/source.hpp"

namespace ferry::tar {

bool has_magic(std::string_view head);

/// Its regular files, by name.
std::map<std::string, Source> read_members(const Source& archive, const Session& session);

}  // namespace ferry::tar
