// Making tensors one again that were saved apart, and leaving one name to those that are one.
#pragma once

#include "context/session.hpp"
#include "fill/workers.hpp"
#include "model/checkpoint.hpp"

namespace ferry::core {

/// Reads the tensors that were tied once, and ties those whose bytes are still equal.
void restore_ties(Checkpoint& checkpoint, Session& session, Workers& workers);

/// Fails if a root such as "model" has left the model's head behind, unless the config ties the head and it equals the
/// embedding. A model that was opened without a head is an embedding model, and passes.
void require_head_within_root(const Checkpoint& checkpoint, const Session& session);

/// Keeps the name that transformers loads a tie from. The ledger gets the others.
void drop_ties(std::unique_ptr<Checkpoint>& checkpoint, Session& session);

}  // namespace ferry::core
