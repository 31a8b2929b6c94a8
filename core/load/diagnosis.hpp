// Saying what an input is when it is no checkpoint.
#pragma once

#include "load/input.hpp"

namespace ferry::core {

/// The error for a download that went wrong in a well-known way, if this is one.
std::optional<Error> diagnose(const Input& file, bool any_text_is_wrong);

/// The error for anything that no format recognises.
Error unrecognised(const Input& input);

}  // namespace ferry::core
