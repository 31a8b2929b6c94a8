// The files that a format is checked on: the user's samples, and its own output.
#pragma once

#include "conformance/trial.hpp"

namespace ferry::cli::conformance {

/// A sound checkpoint in the format under test.
struct Specimen {
  std::string label;
  Path path;
};

void write_file(const Path& path, std::string_view bytes);
/// The files of a checkpoint by their paths from its folder, sorted.
std::vector<Path> files_in(const Path& folder);

/// Saves into an empty folder, and returns the file or folder to open.
Path save_as(const Checkpoint& checkpoint, const ferry_extension_info& format, const Settings& settings,
             const Path& folder);
/// With the format under test. Empty if it refuses the case as unsupported.
std::optional<Path> write_case(Trial& trial, const Case& generated);
/// With the format under test, whatever the probes say.
Checkpoint open_own(const Trial& trial, const Path& path);

/// The typical cases that the format writes or, if there are none, the first that it does.
std::vector<std::pair<Case, Path>> typical_output(Trial& trial);
/// Those samples that no other format of the same plugin opens, and its typical output. Fails if there are none.
std::vector<Specimen> specimens(Trial& trial);

}  // namespace ferry::cli::conformance
