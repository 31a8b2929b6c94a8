// What became of each tensor that was opened.
#pragma once

#include "context/session.hpp"
#include "model/checkpoint.hpp"

namespace ferry::core {

/// A transform's word that one of its tensors comes from one of its input's.
struct Derivation {
  std::size_t input;
  std::size_t output;
  std::uint32_t actions;  ///< FERRY_ACTION_*
};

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
    std::uint32_t actions = 0;        ///< FERRY_ACTION_*: what transforms did to it.
    std::string_view made_from = {};  ///< As it was opened. This one lives as long as the checkpoint.
  };

  /// A further tensor that comes from an entry, beside the entry's own, as when a transform splits it.
  struct Branch {
    std::size_t entry;
    std::size_t tensor;
    std::uint32_t actions;
  };

  /// A name that was dropped because another one has its values.
  struct DroppedTie {
    std::string name;
    std::size_t tensor;
  };

  /// What it takes to judge, once the config is known, whether the choice of a root cut the model apart.
  struct Root {
    std::string path;
    /// The matrices outside numbered layers that it left out, and those of the same shapes within it, as opened.
    std::vector<Tensor> matrices_outside;
    std::vector<Tensor> matrices_inside;
  };

  /// Of a checkpoint that nothing has changed yet.
  explicit Ledger(const Checkpoint& opened);

  /// `moved_to` has the new index of each tensor, or FERRY_NO_TENSOR.
  void follow(const std::vector<std::size_t>& moved_to, std::string_view cause);
  /// For a transform's result, with `derivations` sorted by input. An entry goes on as the first tensor derived from
  /// it; the others are its branches.
  void follow(const std::vector<Derivation>& derivations, std::string_view cause);

  std::vector<Entry> entries;
  std::vector<Branch> branches;
  std::vector<DroppedTie> dropped_ties;
  std::optional<Root> root;
  /// While the tree is the second, the first is what it would be with the dropped ties.
  std::pair<Value, Value> tree_with_and_without_ties;

  bool is_edited = false;
  bool is_restructured = false;        ///< An edit chose or renamed tensors, or set metadata that describes them.
  Settings settings;                   ///< Of the last edit.
  std::set<const Extension*> applied;  ///< The transforms that changed it.

 private:
  /// An entry whose own tensor is gone goes on as one of its branches, if it has any.
  void promote_branches();
};

/// The checkpoint's ledger, to be changed. One is begun or copied if need be.
Ledger& own_ledger(Checkpoint& checkpoint);

/// Gives `after` the ledger of `before`, with the tensors moved as for `Ledger::follow`.
Ledger& record_moves(const Checkpoint& before, Checkpoint& after, const std::vector<std::size_t>& moved_to,
                     std::string_view cause);
/// The same for the result of a transform.
Ledger& record_derivations(const Checkpoint& before, Checkpoint& after, std::vector<Derivation> derivations,
                           std::string_view cause);

}  // namespace ferry::core
