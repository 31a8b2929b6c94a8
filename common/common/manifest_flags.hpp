// The keys under which a plugin's manifest gives an extension's flags.
#pragma once

#include <array>
#include <string_view>

#include "ferry/plugin.h"

namespace ferry {

inline constexpr std::array<std::pair<std::string_view, std::uint64_t>, 4> manifest_flags{{
    {"on_request", FERRY_EXTENSION_ON_REQUEST},
    {"each_cast", FERRY_EXTENSION_EACH_CAST},
    {"wants_floats", FERRY_EXTENSION_WANTS_FLOATS},
    {"uncommon", FERRY_EXTENSION_UNCOMMON},
}};

}  // namespace ferry
