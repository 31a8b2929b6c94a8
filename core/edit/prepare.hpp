// What happens to a checkpoint between opening and writing. Nothing here but old ties reads tensor data.
#pragma once

#include "edit/request.hpp"
#include "fill/workers.hpp"

namespace ferry::core {

/// Checks that the source can be written, and takes it through the edit pipeline with no edit but the cast, if any.
std::unique_ptr<Checkpoint> prepare(const Checkpoint& source, const std::optional<Dtype>& dtype, Session& session,
                                    Workers& workers);

}  // namespace ferry::core
