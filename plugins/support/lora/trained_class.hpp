// The class that adapters were trained on, which need not be the one in the base's config.
#pragma once

#include "lora/adapter.hpp"
#include "lora/base.hpp"

namespace ferry::lora {

/// Sees the base as the trained class if that has a head which the base's own class lacks: a classifier that an adapter
/// brings, or the tied head of a language model that was saved as a bare model.
std::unique_ptr<Base> base_as_trained(const CheckpointView& checkpoint, const std::vector<Adapter>& adapters,
                                      const Session& session);

/// Whether a module that the base lacks belongs to the head of the trained class, and is saved whole.
bool is_new_head(const Module& module, const Base& base);

}  // namespace ferry::lora
