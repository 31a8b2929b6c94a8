// The Python literals that an .npy header is written in.
#pragma once

#include "ferry/session.hpp"
#include "ferry/value.hpp"

namespace ferry::numpy {

/// Dicts, lists, tuples, strings, naturals, True, False and None. A string keeps its escapes as they are spelled.
Value parse_literal(std::string_view text, const Session& session);

}  // namespace ferry::numpy
