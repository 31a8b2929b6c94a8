// Putting staged files in place, whole or not at all.
#pragma once

#include <functional>
#include <set>
#include <vector>

#include "io/staging_site.hpp"
#include "os/file.hpp"

namespace ferry::core {

/// Where files are made, and where they go.
struct Passage {
  os::Path home;           ///< The staging folder.
  os::Path switch_folder;  ///< In `folder`, and only while links stand in for the files.
  os::Path folder;
  /// The folder itself is the destination, rather than one name among others in it.
  bool owns_folder = false;

  os::Path files() const { return files_in(home); }
};

/// The subfolders that lead to these files, each before those in it.
std::set<std::string> subfolders_of(const std::vector<std::string>& names);
/// Syncs the folder, and those in it that lead to these files.
void sync_folders(const os::Path& folder, const std::vector<std::string>& names);

/// Looks at the destination a last time, while no other conversion can change it. Returns the files of the old
/// checkpoint, entry points first, or throws to leave the destination as it is.
using ConfirmReplaced = std::function<std::vector<std::string>()>;

/// With `sync`, the files are on disk already.
void put_in_place(const Passage& passage, const std::vector<std::string>& names, const ConfirmReplaced& confirm,
                  bool sync);

}  // namespace ferry::core
