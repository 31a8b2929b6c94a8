// The moves between "hf" and "hf-fused", by transformers' own rules.
#pragma once

#include "models/loading.hpp"
#include "weights.hpp"

namespace ferry::layout {

std::vector<Move> loading_moves(const models::Loading& loading, const Weights& weights, const Session& session);
std::vector<Move> saving_moves(const models::Loading& loading, const Weights& weights, const Session& session);

}  // namespace ferry::layout
