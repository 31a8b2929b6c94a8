// A base that is the saved state of a PeftModel holds an adapter of its own, which the folded model does not keep.
#pragma once

#include "lora/updates.hpp"

namespace ferry::lora {

/// Fails unless each tensor of that adapter is also in one of those that are folded.
void require_own_adapter_folded(const std::vector<Update>& updates, const Base& base, const Session& session);

}  // namespace ferry::lora
