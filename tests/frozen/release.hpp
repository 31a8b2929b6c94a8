// Where the files are of the release that this program tests. There is one such program for each release.
#pragma once

#include <string>

namespace ferry::test {

/// A file in the release's folder.
std::string kept(const std::string& name);
/// A file that the release stored. STORED_FILES names another folder, which a program of the release has just filled.
std::string stored(const std::string& name);
/// A plugin that was built against the release's headers.
std::string kept_plugin(const std::string& name);

}  // namespace ferry::test
