// Completion scripts, made from the grammar and the installed plugins.
#pragma once

#include "commands.hpp"
#include "syntax.hpp"

namespace ferry::cli {

int print_completion(const CommonArguments& common, const std::string& shell, const Syntax& command);

}  // namespace ferry::cli
