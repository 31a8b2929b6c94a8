// The list by which files are moved into place one by one. docs/internals/publishing.md has its format.
#pragma once

#include <vector>

#include "ferry/error.hpp"
#include "os/file.hpp"

namespace ferry::core {

/// The identity of a name that no file has.
inline constexpr std::string_view no_file = "-";

/// Text that stays the same when the file is renamed, and not when it is rewritten or copied.
std::string identity_of(const os::Path& path);

struct JournalStep {
  enum class Action : char { make_folder = 'd', retire = 'r', move = 'm', move_over = 'o' };

  Action action;
  std::string name;
  /// The identities of the file that leaves that name, and of the one that takes it.
  std::string leaving{no_file};
  std::string arriving{no_file};

  bool is_move() const { return action == Action::move || action == Action::move_over; }
};

using JournalSteps = std::vector<JournalStep>;

void write_journal(const os::Path& staging_folder, const JournalSteps& steps, bool sync);
JournalSteps read_journal(const os::Path& staging_folder);

/// Fails unless the files in `folder` and in the staging folder are those that the steps name. Since the kill, someone
/// may have restored a backup or put another model there; or the journal came with a download.
void require_same_files(const os::Path& staging_folder, const os::Path& folder, const JournalSteps& steps);

/// For a journal that cannot be followed. The hint says how to rescue the files.
Error unusable_journal(const os::Path& staging_folder, Errc code, std::string_view cause);

}  // namespace ferry::core
