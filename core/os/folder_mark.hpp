// Numbered marks on a folder, by which processes see each other without making a file.
#pragma once

#include "os/file.hpp"

namespace ferry::os {

/// A mark is a read lock on one byte of the open folder, so it ends with its process. `flock` would be simpler, but a
/// script that runs us under `flock FOLDER` would then wait for itself. Marks do not reach other hosts. A folder that
/// cannot be opened or locked gets none, and shows none.
class FolderMark {
 public:
  FolderMark(const Path& folder, std::uint64_t number);
  FolderMark(const FolderMark&) = delete;
  FolderMark& operator=(const FolderMark&) = delete;
  ~FolderMark();

  /// Whether anyone else has a mark with this number on the folder.
  bool sees(std::uint64_t number) const;

 private:
  int descriptor_;
  std::uint64_t number_;
};

}  // namespace ferry::os
