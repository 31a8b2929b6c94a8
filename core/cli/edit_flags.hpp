// From the flags of convert to edits.
#pragma once

#include "commands.hpp"
#include "ferry/edits.hpp"

namespace ferry::cli {

/// From PATH[:STRENGTH], as typed after `flag`.
EditOperand operand_of(const std::string& text, std::string_view flag);

/// Nothing if no more than a dtype is asked for, which a save can see to by itself.
std::optional<Edits> edits_of(const EditArguments& typed, const std::string& dtype, const Settings& settings);

}  // namespace ferry::cli
