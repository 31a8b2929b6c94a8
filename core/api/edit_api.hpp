// The C side's edits as the core's requests.
#pragma once

#include "edit/edit.hpp"
#include "ferry/edits.h"

namespace ferry::core {

/// `what` names one of them in the error.
Texts texts_of(const ferry_texts& given, const char* what);
std::vector<OperandRequest> operands_of(const ferry_edit_operand* operands, std::size_t count);
EditRequest request_of(const ferry_edits* edits);

}  // namespace ferry::core
