// The grammar as plain data, for hints, completion and the manual.
#pragma once

#include "ferry/error.hpp"

namespace ferry::cli {

/// Of the command, or of one verb.
struct Syntax {
  struct Option {
    std::vector<std::string> names;  ///< With their dashes; an operand has one, in capitals.
    std::string value;               ///< A placeholder, or choices between '|'. Empty for a flag.
    std::string help;
    bool is_required = false;
    bool is_repeatable = false;
  };

  std::string name;
  std::string summary;
  std::string footer;  ///< Paragraphs, in which examples are indented.
  std::vector<Option> operands = {};
  std::vector<Option> options = {};
  std::vector<Syntax> verbs = {};
};

/// The error for a command line that does not parse. `unexpected` are the words that had no place after those verbs.
Error usage_error(const std::string& message, const Syntax& command, const std::vector<std::string>& unexpected,
                  const std::vector<std::string>& verbs);

}  // namespace ferry::cli
