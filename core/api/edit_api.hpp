// The C side's edits as the core's requests.
#pragma once

#include "edit/edit.hpp"
#include "ferry/edits.h"

namespace ferry::core {

std::vector<OperandRequest> operands_of(const ferry_edit_operand* operands, std::size_t count);
EditRequest request_of(const ferry_edits* edits);

}  // namespace ferry::core
