// What happens to a checkpoint between opening and writing. Nothing here but old ties reads tensor data.
#pragma once

#include "edit/transforms.hpp"
#include "fill/workers.hpp"

namespace ferry::core {

/// A copy with former ties restored, the transform plugins applied, and floats cast to `dtype` if there is one.
std::unique_ptr<Checkpoint> prepare(const Checkpoint& source, const std::optional<Dtype>& dtype, Session& session,
                                    Workers& workers);

}  // namespace ferry::core
