// The tensors of a checkpoint while their layout changes.
#pragma once

#include <unordered_map>

#include "operations.hpp"

namespace ferry::layout {

/// One use of a rule: the tensors that it takes, what it does with them, and what the results are called.
struct Move {
  std::map<Numbers, std::vector<std::string>> inputs;
  std::vector<Operation> operations;
  /// The names of the items that have these numbers in the end. Null if the inputs are dropped.
  std::function<std::vector<std::string>(const Numbers&)> outputs;
  std::string place;  ///< Of the rule, for messages: "line 12".
};

Move renaming(std::string from, std::string to, std::string place = {});

/// A quantised weight counts as one tensor with its scales, and has the name that it would have if it were plain.
class Weights {
 public:
  /// `is_quantised` says that its config names a scheme, which may keep packed weights in any integer tensor.
  Weights(const CheckpointView& checkpoint, bool is_quantised, Catalog& catalog);

  /// In order. They last until the next change.
  std::vector<std::string_view> names() const;
  bool contains(const std::string& name) const { return positions_.contains(name); }
  ShapeView shape(const std::string& name) const;
  Dtype dtype(const std::string& name) const;
  /// Of a small tensor of floats.
  std::vector<float> values(const std::string& name) const;
  /// Reads both, unless they are tied or differ early.
  bool are_same(const std::string& one, const std::string& other) const;
  bool is_all_zeros(const std::string& name) const;

  void add_alias(const std::string& name, const std::string& of);
  void add_values(const std::string& name, std::vector<float> values);
  /// For a tensor whose content lives on elsewhere, so that it does not count as dropped.
  void remove(const std::string& name);
  /// No later cast changes it.
  void fix_dtype(const std::string& name, const Dtype& type) { weights_[positions_.at(name)].final_dtype = type; }
  /// From now on, reading a value that is not finite is an error.
  void require_finite() { requires_finite_ = true; }
  /// Tensors that no move takes stay. Returns the moves that would undo these, all but the drops.
  std::vector<Move> apply(const std::vector<Move>& moves);

  bool is_changed() const { return is_changed_; }
  /// The names of those that were dropped.
  const std::vector<std::string>& dropped() const { return dropped_; }
  void describe() const;

 private:
  struct Weight {
    std::string name;
    std::vector<std::size_t> origins;
    std::optional<View> view = {};         ///< None while it is its one origin.
    std::vector<std::size_t> scales = {};  ///< Of the checkpoint.
    std::optional<Dtype> final_dtype = {};
  };

  const Weight& named(const std::string& name) const { return weights_[positions_.at(name)]; }
  View view_of(const Weight& weight) const;
  bool is_quantised(const Weight& weight) const;
  /// Adds the results to `made`, and returns their names.
  std::map<Numbers, std::vector<std::string>> run(const Move& move, std::vector<Weight>& made) const;
  Bundle bundle_for(const Move& move) const;
  void index_names();

  CheckpointView checkpoint_;
  bool has_quantisation_config_;
  Catalog& catalog_;
  std::vector<Weight> weights_;
  std::unordered_map<std::string, std::size_t> positions_;
  std::vector<std::string> dropped_;
  bool is_changed_ = false;
  bool requires_finite_ = false;
};

}  // namespace ferry::layout
