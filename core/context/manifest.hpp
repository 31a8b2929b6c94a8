// A plugin with a manifest beside it is loaded on first use.
#pragma once

#include "context/extension.hpp"
#include "os/file.hpp"

namespace ferry::core {

std::string manifest_path(std::string_view shared_object);

/// The extensions that the manifest promises. Resolving one loads the shared object.
std::vector<Extension> read_manifest(const os::Path& shared_object, const ferry_host* host,
                                     const std::function<void(std::string_view)>& warn);

}  // namespace ferry::core
