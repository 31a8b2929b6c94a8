// What became of each tensor that was opened.
#pragma once

#include "context/session.hpp"
#include "model/checkpoint.hpp"

namespace ferry::core {

class Ledger {
 public:
  /// Its views are of static text, or live as long as the context.
  struct Entry {
    std::string name;  ///< This and the next two are as it was opened.
    Dtype dtype;
    Shape shape;
    std::size_t tensor;  ///< Its index now, or that of the name which stands for it. FERRY_NO_TENSOR if it is gone.
    std::string_view dropped_by = {};
    std::string_view kept_because = {};  ///< Why the last cast passed it by.
    bool is_dropped_tie = false;
    bool is_dequantised = false;
    bool is_folded = false;
    bool is_transformed = false;  ///< In any other way.
  };

  /// A name that was dropped because another one has its values.
  struct DroppedTie {
    std::string name;
    std::size_t tensor;
  };

  /// Of a checkpoint that nothing has changed yet.
  explicit Ledger(const Checkpoint& opened);

  /// `moved_to` has the new index of each tensor, or FERRY_NO_TENSOR.
  void follow(const std::vector<std::size_t>& moved_to, std::string_view cause);

  std::vector<Entry> entries;
  std::vector<DroppedTie> dropped_ties;
  /// While the tree is the second, the first is what it would be with the dropped ties.
  std::pair<Value, Value> tree_with_and_without_ties;

  bool is_edited = false;
  Settings settings;                   ///< Of the last edit.
  std::set<const Extension*> applied;  ///< The transforms that changed it.
};

/// The checkpoint's ledger, to be changed. One is begun or copied if need be.
Ledger& own_ledger(Checkpoint& checkpoint);

/// Gives `after` the ledger of `before`, with the tensors moved as for `Ledger::follow`.
Ledger& record_moves(const Checkpoint& before, Checkpoint& after, const std::vector<std::size_t>& moved_to,
                     std::string_view cause);

}  // namespace ferry::core
