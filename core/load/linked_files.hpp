// The files that a loader reached through links which lead out of the checkpoint's folder.
#pragma once

#include "context/session.hpp"
#include "model/checkpoint.hpp"

namespace ferry::core {

/// People link weights from other disks on purpose, so a loader may follow a stray link to a checkpoint's file. Some
/// formats take bytes from a file without parsing it, though. This fails if such a link may have brought the bytes of
/// any other file into the checkpoint, which was just loaded from `path`.
void require_links_to_weights(const Checkpoint& checkpoint, const os::Path& path, Session& session);

}  // namespace ferry::core
