// Reading JSON text.
#pragma once

#include "ferry/value.hpp"

namespace ferry::core {

/// As ferry::parse_json reads it. Here so that only one file of the core compiles the parser.
Value read_json(std::string_view text, std::uint64_t most_values);

}  // namespace ferry::core
