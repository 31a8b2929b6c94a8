// The share of the processors that Linux's control groups grant this process, as a container's --cpus sets it.
#pragma once

#include <filesystem>
#include <optional>

namespace ferry::os {

/// The tightest quota of the process's groups and their ancestors, in processors, rounded up. Empty if there is none.
/// Both versions of cgroups are read. `root` is the folder that holds proc/ and the mount points.
std::optional<unsigned> cpu_quota(const std::filesystem::path& root = "/");

}  // namespace ferry::os
