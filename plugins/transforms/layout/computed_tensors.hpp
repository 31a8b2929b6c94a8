// Tensors that one layout stores where the other has only numbers in its config, such as a rope's factors.
#pragma once

#include "scope.hpp"

namespace ferry::layout {

/// The values of each that the config calls for, by name.
std::map<std::string, std::vector<float>> compute_tensors(const Map& map, const Scope& scope);

/// On the way back. Fails unless the checkpoint has just those that the config gives, and takes them out.
void take_computed_tensors(const Map& map, const Scope& scope, Weights& weights);

}  // namespace ferry::layout
