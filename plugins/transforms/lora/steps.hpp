// Turning what the adapters do to a tensor into arithmetic, checked against the tensor's shape.
#pragma once

#include "changes.hpp"
#include "fold.hpp"

namespace ferry::lora {

/// `old` is the base's tensor, if it has one. The steps start from the change's replacement, or else from `old`.
Steps steps_for(const Change& change, const std::optional<Held>& old, std::string_view name, Catalog& catalog);

/// Fails if an earlier adapter's `lora_B.bias` passes through a later one's DoRA, which would scale it.
void require_unscaled_biases(const std::vector<Update>& updates);

}  // namespace ferry::lora
