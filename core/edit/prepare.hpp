// What happens to a checkpoint between opening and writing. Nothing here but old ties reads tensor data.
#pragma once

#include "edit/request.hpp"
#include "fill/workers.hpp"

namespace ferry::core {

/// Checks that the source can be written, and takes it through the edit pipeline with no edits but the cast and the
/// layout, if they are given. Then quantises it, if the session's options ask for that.
std::unique_ptr<Checkpoint> prepare(const Checkpoint& source, const std::optional<Dtype>& dtype,
                                    const std::string& layout, Session& session, Workers& workers);

}  // namespace ferry::core
