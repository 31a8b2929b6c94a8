#include "model/ledger.hpp"

namespace ferry::core {

Ledger::Ledger(const Checkpoint& opened) {
  entries.reserve(opened.tensors().size());
  for (const Tensor& tensor : opened.tensors())
    entries.push_back({tensor.name, tensor.stored_dtype, tensor.shape, entries.size()});
}

void Ledger::follow(const std::vector<std::size_t>& moved_to, std::string_view cause) {
  for (Entry& entry : entries) {
    if (entry.tensor == FERRY_NO_TENSOR) continue;
    entry.tensor = moved_to[entry.tensor];
    if (entry.tensor == FERRY_NO_TENSOR) entry.dropped_by = cause;
  }
  for (DroppedTie& tie : dropped_ties) tie.tensor = moved_to[tie.tensor];
  std::erase_if(dropped_ties, [](const DroppedTie& tie) { return tie.tensor == FERRY_NO_TENSOR; });
}

Ledger& own_ledger(Checkpoint& checkpoint) {
  if (!checkpoint.ledger) {
    checkpoint.ledger = std::make_shared<Ledger>(checkpoint);
  } else if (checkpoint.ledger.use_count() > 1) {
    checkpoint.ledger = std::make_shared<Ledger>(*checkpoint.ledger);
  }
  return const_cast<Ledger&>(*checkpoint.ledger);
}

Ledger& record_moves(const Checkpoint& before, Checkpoint& after, const std::vector<std::size_t>& moved_to,
                     std::string_view cause) {
  const auto ledger = before.ledger ? std::make_shared<Ledger>(*before.ledger) : std::make_shared<Ledger>(before);
  ledger->follow(moved_to, cause);
  after.ledger = ledger;
  return *ledger;
}

}  // namespace ferry::core
