// What becomes of the files that a destination folder holds already.
#pragma once

#include "models.hpp"

namespace ferry::index {

/// What a loader would take in place of the new weights, or mix with them, must go.
void supersede_rivals(const std::vector<Model>& models, const Folders& folders);

/// Weights that come alone are meant for the files that are there.
void report_stale_companions(const Folders& folders);

}  // namespace ferry::index
