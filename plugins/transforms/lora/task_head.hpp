// Making the base into the class whose head an adapter brings.
#pragma once

#include "changes.hpp"

namespace ferry::lora {

/// The name of each place in the folded model; none for a place that is not stored.
using Names = std::vector<std::optional<std::string>>;

/// Gives the config the new head's labels. If the class changes too, drops the old head and puts the body under the
/// class's prefix. Returns whether the config must be written.
bool adopt_task_head(const Changes& changes, const Base& base, Names& names, std::optional<config::Config>& config,
                     const Session& session);

}  // namespace ferry::lora
