// Making tensors one again that were saved apart, and leaving one name to those that are one.
#pragma once

#include "context/session.hpp"
#include "fill/workers.hpp"
#include "model/checkpoint.hpp"

namespace ferry::core {

/// Whether two tensors with data have one dtype, shape and bytes.
bool has_equal_bytes(const Tensor& one, const Tensor& other, Workers& workers);

/// Reads the tensors that were tied once, and ties those whose bytes are still equal.
void restore_ties(Checkpoint& checkpoint, Session& session, Workers& workers);

/// Keeps the name that transformers loads a tie from. The ledger gets the others.
void drop_ties(std::unique_ptr<Checkpoint>& checkpoint, Session& session);

}  // namespace ferry::core
