// The manual page ferry(1), made from the grammar and the installed plugins.
#pragma once

#include "commands.hpp"
#include "syntax.hpp"

namespace ferry::cli {

int print_manual(const CommonArguments& common, const Syntax& command);

}  // namespace ferry::cli
