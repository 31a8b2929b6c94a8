// Putting staged files in place, whole or not at all.
#pragma once

#include <set>
#include <vector>

#include "os/file.hpp"

namespace ferry::core {

/// Where files are made, and where they go.
struct Passage {
  os::Path home;  ///< The staging folder.
  os::Path folder;
  /// The folder itself is the destination, rather than one name among others in it.
  bool owns_folder = false;

  os::Path files() const { return home / "files"; }
};

/// The subfolders that lead to these files, each before those in it.
std::set<std::string> subfolders_of(const std::vector<std::string>& names);

/// `names` and `replaced` are as for Staging::publish. With `sync`, the files are on disk already.
void put_in_place(const Passage& passage, const std::vector<std::string>& names,
                  const std::vector<std::string>& replaced, bool sync);

}  // namespace ferry::core
