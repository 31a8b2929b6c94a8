// The grammar as plain data, for hints and completion.
#pragma once

#include "ferry/error.hpp"

namespace ferry::cli {

/// Of the command, or of one verb.
struct Syntax {
  struct Option {
    std::vector<std::string> names;  ///< With their dashes.
    std::string value;               ///< A placeholder, or choices between '|'. Empty for a flag.
    std::string help;
  };

  std::string name;
  std::string summary;
  std::string operands = {};  ///< As an option's value.
  std::vector<Option> options = {};
  std::vector<Syntax> verbs = {};
};

/// The error for a command line that does not parse. `unexpected` are the words that had no place after those verbs.
Error usage_error(const std::string& message, const Syntax& command, const std::vector<std::string>& unexpected,
                  const std::vector<std::string>& verbs);

}  // namespace ferry::cli
