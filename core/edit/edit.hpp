// The order of the edits.
#pragma once

#include "edit/request.hpp"
#include "fill/workers.hpp"

namespace ferry::core {

/// The one pipeline, for explicit edits and for saving alike. The result's new sources go into `arena`.
std::unique_ptr<Checkpoint> apply_edits(const Checkpoint& source, const EditRequest& request,
                                        const std::shared_ptr<Arena>& arena, Session& session, Workers& workers);

/// Applies the edits in a session and an arena of its own, and with the request added to the recipe.
std::unique_ptr<Checkpoint> edit(const Checkpoint& source, const EditRequest& request);

}  // namespace ferry::core
