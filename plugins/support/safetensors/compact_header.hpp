// A short cut through headers as the library spells them. A general JSON lexer would take a third of the time of
// listing a large one.
#pragma once

#include "safetensors/header.hpp"

namespace ferry::safetensors {

/// If the text ends in nothing but entries without spaces or escapes, adds those and returns what comes before them,
/// less its comma. Anything unusual or invalid gives no result, and is left to the general parser.
std::optional<std::string_view> take_compact_entries(std::string_view json, Header& header, const Session& session);

}  // namespace ferry::safetensors
