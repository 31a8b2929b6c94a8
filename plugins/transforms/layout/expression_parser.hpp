// Parsing the text of an expression.
#pragma once

#include "expression.hpp"

namespace ferry::layout {

/// "a if c else b" has the operands c, a and b, and "-a" is "0 - a".
Expression::Term parse_expression(std::string_view text);

}  // namespace ferry::layout
