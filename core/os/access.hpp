// Who may read a file, by its mode and its access control list.
#pragma once

#include <set>

#include "os/file.hpp"

namespace ferry::os {

/// Those who can read a file or enter a folder, apart from its owner.
struct Readers {
  enum class Kind { user, group };

  bool is_everyone = true;
  std::set<std::pair<Kind, std::uint32_t>> listed = {};  ///< By their ids. Counts only where not everyone can.

  static Readers only_the_owner() { return {.is_everyone = false}; }
  /// Keeps those who are among `other` too.
  void intersect(const Readers& other);
};

/// Follows links. What is missing restricts nobody.
Readers readers_of(const Path& path);

/// The mode of a file or folder, without the rights of any class of users that reaches beyond `allowed`.
unsigned mode_within(const Path& path, const Readers& allowed);
/// Does nothing where modes cannot be chosen, as on FAT or for another user's file.
void set_mode(const Path& path, unsigned mode);
/// Takes rights away until no one beyond `allowed` can read it.
void limit_readers(const Path& path, const Readers& allowed);
/// Does nothing unless this user may give files to that group.
void copy_group(const Path& original, const Path& copy);
/// Lets the same people into a new folder as into `original`, whatever the umask.
void copy_folder_access(const Path& original, const Path& copy);

}  // namespace ferry::os
