// Telling whether two runs would write the same bytes, without reading tensor data.
#pragma once

#include "save/saving.hpp"

namespace ferry::core {

struct Fingerprint {
  std::string text;
  bool is_complete;  ///< False if an input is memory or a stream, whose content it cannot vouch for.
};

/// Covers the options, the layout, and where each byte comes from; an input file by its path, size and time of change.
/// Call it before the save is placed.
Fingerprint fingerprint_of(Saving& saving);

}  // namespace ferry::core
