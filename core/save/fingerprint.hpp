// Telling whether two runs would write the same bytes, without reading tensor data.
#pragma once

#include "save/saving.hpp"

namespace ferry::core {

struct Fingerprint {
  std::string text;  ///< The same on every machine that sees the same inputs.
  /// Of the local input files' inodes and times of status change; empty if there are none. It differs once a file is
  /// replaced or rewritten, even with its old size and modification time, but also after a chmod or on another machine.
  std::string files;
  bool is_complete;  ///< False if an input is memory or a stream, whose content it cannot vouch for.
};

/// How the inputs' versions are spelled.
enum class Versions { current, former };

/// Covers the options, the layout, and where each byte comes from; an input file by its path, size and modification
/// time.
/// Call it before the save is placed.
Fingerprint fingerprint_of(Saving& saving, Versions versions = Versions::current);

}  // namespace ferry::core
