// The stack machine that builds a pickle's graph.
#pragma once

#include "pickle/pickle.hpp"

namespace ferry::pickle {

/// Returns the root.
Id run_machine(Cursor& cursor, const Session& session, Graph& graph);

}  // namespace ferry::pickle
