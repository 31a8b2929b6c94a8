// What becomes of tensors that are tied in the base.
#pragma once

#include "changes.hpp"

namespace ferry::lora {

inline constexpr ferry_option tied_option{
    "lora-tied", "share|untie",
    "An update to one name of a tied weight reaches all, as in PEFT's merge, or unties it (default untie)",
    FERRY_OPTION_WRITE};

/// Makes the names that stay tied share one Change. Returns the model's ties whose names now differ.
std::vector<models::Tie> settle_ties(Changes& changes, const Base& base, const Session& session);

}  // namespace ferry::lora
