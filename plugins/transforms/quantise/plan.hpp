// Deciding what becomes of each tensor. Nothing here reads a weight.
#pragma once

#include "importance.hpp"
#include "request.hpp"

namespace ferry::quantise {

struct Target {
  Dtype type;  ///< The tensor's own, if it stays as it is.
  std::optional<Importance> importance = {};
};

/// One for each tensor. `matrix` is empty if none was given.
std::vector<Target> plan_targets(const CheckpointView& model, const Request& request, const ImportanceMatrix& matrix,
                                 const Session& session);

}  // namespace ferry::quantise
