// What makes loaders take other weights from a folder than one would think. Too slow for every opening.
#pragma once

#include "models/config.hpp"
#include "weights.hpp"

namespace ferry::index {

/// `entry` is the path by which the weights were opened.
void audit_model(const Input& folder, const std::string& entry, const Weights& weights,
                 const std::optional<config::Config>& settings, Catalog& catalog);

/// Finds the components that have a model's config and no weights.
void audit_pipeline(const Input& folder, const Session& session);

}  // namespace ferry::index
