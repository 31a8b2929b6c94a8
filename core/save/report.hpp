// The JSON account of a save.
#pragma once

#include "publish/destination.hpp"
#include "save/output.hpp"

namespace ferry::core {

/// `written` is the source as it was laid out.
std::string report_json(const Checkpoint& source, const Checkpoint& written, const std::deque<Output>& outputs,
                        const LostFiles& lost);

}  // namespace ferry::core
