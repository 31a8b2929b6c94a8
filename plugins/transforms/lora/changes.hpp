// What the adapters do to each tensor of the base, checked against its shape.
#pragma once

#include <map>

#include "fold.hpp"
#include "lora/updates.hpp"

namespace ferry::lora {

/// A tensor of the base or of an adapter.
struct Held {
  CheckpointView checkpoint;
  std::size_t index;

  TensorInfo info() const { return checkpoint.tensor(index); }
};

bool has_same_bytes(const Held& one, const Held& other);

/// One adapter's steps for one tensor.
struct Contribution {
  const Update* update;
  std::vector<Step> steps;
};

struct Change {
  std::optional<Held> saved;  ///< Takes the place of the base's tensor before any adapter is folded.
  const Operand* saved_by = nullptr;
  bool is_copy = false;  ///< `saved` was trained apart from the tensors that it is tied to in the base.
  std::vector<Contribution> contributions;
};

/// By a tensor's index in the base. An implied head has the index after the last. Names that stay tied share one.
using Changes = std::map<std::size_t, std::shared_ptr<Change>>;

/// Null if there is none.
const Change* change_at(const Changes& changes, std::size_t place);
std::size_t place_of(const Target& target, const Base& base);
/// The base's tensor at a place; for an implied head, the embedding.
Held held_at(std::size_t place, const Base& base);

Changes gather_changes(const std::vector<Update>& updates, const Base& base, Catalog& catalog);

}  // namespace ferry::lora
