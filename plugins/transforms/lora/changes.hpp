// What the adapters do to each tensor of the base.
#pragma once

#include <map>

#include "lora/updates.hpp"

namespace ferry::lora {

/// A tensor of the base or of an adapter.
struct Held {
  CheckpointView checkpoint;
  std::size_t index;

  TensorInfo info() const { return checkpoint.tensor(index); }
};

bool has_same_bytes(const Held& one, const Held& other);
/// The base's tensor at a place; none if an adapter brings it.
std::optional<Held> held_at(std::size_t place, const Base& base);

/// A tensor that an adapter has whole.
struct Saved {
  const Update* update;
  Held tensor;

  double strength() const { return update->operand->strength; }
};

/// One adapter's pair, magnitudes or diff for one tensor.
struct Contribution {
  const Update* update;
  bool is_to_bias;

  friend bool operator==(const Contribution&, const Contribution&) = default;
};

/// Both lists are in the order of the adapters.
struct Change {
  std::vector<Saved> saved;
  std::vector<Contribution> contributions;

  /// The saved tensor that takes the base's place, and so gives the shape: the last of strength 1, or else the last.
  /// Null if there is none.
  const Saved* replacement() const;
};

/// By place. Names that stay tied share one.
using Changes = std::map<std::size_t, std::shared_ptr<Change>>;

/// Null if there is none.
const Change* change_at(const Changes& changes, std::size_t place);

Changes gather_changes(const std::vector<Update>& updates, const Base& base, const Session& session);

}  // namespace ferry::lora
