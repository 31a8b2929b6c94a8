#include "model/ledger.hpp"

namespace ferry::core {
namespace {

Ledger& inherit_ledger(const Checkpoint& before, Checkpoint& after) {
  const auto ledger = before.ledger ? std::make_shared<Ledger>(*before.ledger) : std::make_shared<Ledger>(before);
  after.ledger = ledger;
  return *ledger;
}

}  // namespace

Ledger::Ledger(const Checkpoint& opened) {
  entries.reserve(opened.tensors().size());
  for (const Tensor& tensor : opened.tensors()) {
    // A loader that computes a tensor may leave it to be rounded.
    const Dtype& type = tensor.made_from.empty() ? tensor.stored_dtype : tensor.dtype;
    entries.push_back({.name = tensor.name,
                       .dtype = type,
                       .shape = tensor.shape,
                       .tensor = entries.size(),
                       .made_from = tensor.made_from});
  }
}

void Ledger::follow(const std::vector<std::size_t>& moved_to, std::string_view cause) {
  for (Entry& entry : entries) {
    if (entry.tensor == FERRY_NO_TENSOR) continue;
    entry.tensor = moved_to[entry.tensor];
    if (entry.tensor == FERRY_NO_TENSOR) entry.dropped_by = cause;
  }
  for (DroppedTie& tie : dropped_ties) tie.tensor = moved_to[tie.tensor];
  std::erase_if(dropped_ties, [](const DroppedTie& tie) { return tie.tensor == FERRY_NO_TENSOR; });
  for (Branch& branch : branches) branch.tensor = moved_to[branch.tensor];
  promote_branches();
}

void Ledger::follow(const std::vector<Derivation>& derivations, std::string_view cause) {
  const auto derived_from = [&derivations](std::size_t input) {
    const auto by_input = [](const Derivation& one, const Derivation& other) { return one.input < other.input; };
    const auto [first, last] =
        std::equal_range(derivations.begin(), derivations.end(), Derivation{input, 0, 0}, by_input);
    return std::span{first, last};
  };
  // Everything that the transform kept becomes a branch, and each entry then takes its first one.
  std::vector<Branch> grown;
  const auto grow = [&](const Branch& old) {
    for (const Derivation& one : derived_from(old.tensor))
      grown.push_back({old.entry, one.output, old.actions | one.actions});
  };
  for (std::size_t index = 0; index < entries.size(); ++index) {
    Entry& entry = entries[index];
    if (entry.tensor == FERRY_NO_TENSOR) continue;
    grow({index, std::exchange(entry.tensor, FERRY_NO_TENSOR), entry.actions});
    entry.dropped_by = cause;
  }
  for (const Branch& branch : branches) grow(branch);
  branches = std::move(grown);
  promote_branches();

  std::erase_if(dropped_ties, [&](const DroppedTie& tie) { return derived_from(tie.tensor).empty(); });
  for (DroppedTie& tie : dropped_ties) tie.tensor = derived_from(tie.tensor).front().output;
}

void Ledger::promote_branches() {
  for (Branch& branch : branches) {
    Entry& entry = entries[branch.entry];
    if (entry.tensor != FERRY_NO_TENSOR || branch.tensor == FERRY_NO_TENSOR) continue;
    entry.tensor = std::exchange(branch.tensor, FERRY_NO_TENSOR);
    entry.actions = branch.actions;
    entry.dropped_by = {};
  }
  std::erase_if(branches, [](const Branch& branch) { return branch.tensor == FERRY_NO_TENSOR; });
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
  Ledger& ledger = inherit_ledger(before, after);
  ledger.follow(moved_to, cause);
  return ledger;
}

Ledger& record_derivations(const Checkpoint& before, Checkpoint& after, std::vector<Derivation> derivations,
                           std::string_view cause) {
  // Of several tensors that come from one input, the one that has its name comes first.
  const auto order = [&](const Derivation& one) {
    return std::tuple{one.input, before.tensor(one.input).name != after.tensor(one.output).name, one.output};
  };
  std::sort(derivations.begin(), derivations.end(),
            [&](const Derivation& one, const Derivation& other) { return order(one) < order(other); });
  // A copied tensor that the transform also derives, or any pair that it names twice, counts once.
  std::vector<Derivation> distinct;
  for (const Derivation& one : derivations) {
    if (distinct.empty() || order(distinct.back()) != order(one)) distinct.push_back(one);
    distinct.back().actions |= one.actions;
  }
  Ledger& ledger = inherit_ledger(before, after);
  ledger.follow(distinct, cause);
  return ledger;
}

}  // namespace ferry::core
