// Noticing that all of a checkpoint's names have a prefix too many or too few.
#pragma once

#include "classes/mismatches.hpp"
#include "models/fit.hpp"

namespace ferry::models {

/// For weights that do not fit: the flag that would give the names the right prefix; empty if there is none.
std::string prefix_remedy(const ModelClass* model, const LoadedWeights& weights, const LoadedWeights& reference,
                          const Mismatches& found);

/// For weights that lack none: adds a fault if they are under a trainer's key, which loaders overlook only in part.
/// Returns whether it did.
bool check_overlooked_root(const ModelClass& model, const LoadedWeights& weights, Fit& fit);

}  // namespace ferry::models
