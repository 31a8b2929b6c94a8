// What happens to a checkpoint between opening and writing. Nothing here but old ties reads tensor data.
#pragma once

#include "context/session.hpp"
#include "model/checkpoint.hpp"
#include "read/workers.hpp"

namespace ferry::core {

/// Runs the transform plugins by priority. `dtype` is what floats will be cast to afterwards, or empty.
void apply_transforms(std::unique_ptr<Checkpoint>& checkpoint, std::string_view dtype, Session& session);

/// A copy with former ties restored, the transform plugins applied, and floats cast to `dtype` if there is one.
std::unique_ptr<Checkpoint> prepare(const Checkpoint& source, const std::optional<Dtype>& dtype, Session& session,
                                    Workers& workers);

}  // namespace ferry::core
