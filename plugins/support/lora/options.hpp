// The options of a fold.
#pragma once

#include "ferry/plugin.h"

namespace ferry::lora {

inline constexpr ferry_option alpha_option{"lora-alpha", "NUMBER", "The alpha of an adapter that states none",
                                           FERRY_OPTION_WRITE};
inline constexpr ferry_option unmatched_option{
    "lora-unmatched", "error|skip", "An adapter tensor that matches nothing or cannot be folded (default error)",
    FERRY_OPTION_WRITE};
inline constexpr ferry_option tied_option{
    "lora-tied", "share|untie",
    "An update to one name of a tied weight reaches all, as in PEFT's merge, or unties it (default untie)",
    FERRY_OPTION_WRITE};

}  // namespace ferry::lora
