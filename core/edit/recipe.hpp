// A checkpoint's recipe: all that decides its values besides its sources, as text. Resuming compares a hash of it.
#pragma once

#include "edit/request.hpp"

namespace ferry::core {

/// The edit options as text. What a transform reads is added when it has run.
std::string recipe_of(const EditRequest& request);

/// For a transform that has run: its operands, and the bytes of every companion and named file that it opened.
std::string recipe_of_transform(const Checkpoint& input, std::span<const ferry_operand> operands,
                                const std::vector<const Source*>& named_files);

}  // namespace ferry::core
