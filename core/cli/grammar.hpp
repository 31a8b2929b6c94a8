// The command line's grammar.
#pragma once

#include "commands.hpp"

namespace ferry::cli {

/// Returns the exit status, or throws a ferry::Error. `common` is filled in as far as parsing got.
int parse_and_run(int argc, char** argv, CommonArguments& common);

}  // namespace ferry::cli
