// Reading JSON text.
#pragma once

#include "ferry/value.hpp"

namespace ferry {

/// As ferry::parse_json reads it. The parser takes seconds to compile, so that is done once.
Value read_json(std::string_view text, std::uint64_t most_values);

}  // namespace ferry
