// The JSON account of a save.
#pragma once

#include "publish/destination.hpp"
#include "save/output.hpp"

namespace ferry::core {

/// `written` is the source as it was laid out. The tensors' errors are left out unless `reads_errors`, as in a dry run.
std::string report_json(const Checkpoint& source, const Checkpoint& written, const std::deque<Output>& outputs,
                        const LostFiles& lost, bool reads_errors);

}  // namespace ferry::core
