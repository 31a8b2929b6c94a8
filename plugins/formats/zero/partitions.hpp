// Where the ranks' files hold each parameter.
#pragma once

#include "pieces/lost_files.hpp"
#include "states.hpp"
#include "step.hpp"
#include "strand.hpp"

namespace ferry::zero {

using TakeParameter = std::function<void(const Parameter&, std::vector<Segment>)>;

/// A file that is missing, or holds too little, goes to `lost` and leaves its segments out.
class Partitions {
 public:
  /// Reads the optimizers' files.
  Partitions(const Step& step, Catalog& catalog, pieces::LostFiles& lost);

  bool is_stage3() const { return first_->is_stage3; }
  void find_trained(const ModelState& model, const TakeParameter& take);
  /// In stage 3, where it reads the other ranks' model files.
  void find_frozen(const ModelState& model, const TakeParameter& take);
  /// The model's file holds the buffers and frozen parameters, which must be of the same step as the trained ones.
  void require_same_step(const ModelState& model) const;

 private:
  const torch::StoredTensor* vector(std::size_t rank, std::size_t group) const;
  std::uint64_t length(std::size_t rank, std::size_t group) const;
  std::uint64_t longest(std::size_t group) const;
  /// Appends a vector that should have `size` elements.
  void append(Strand& strand, const torch::StoredTensor* vector, std::uint64_t size);
  /// Each rank has the next `share` elements of the parameter, and the last ones have padding.
  std::uint64_t share_of(const Parameter& parameter) const;
  void cut_groups(const ModelState& model, const TakeParameter& take);
  void cut_parameters(const ModelState& model, const TakeParameter& take);
  /// `slack` elements may be left over.
  void require_used_up(const Strand& strand, std::uint64_t slack, std::size_t last_rank);

  const Step& step_;
  Catalog& catalog_;
  pieces::LostFiles& lost_;
  std::optional<OptimizerState> first_;
  std::optional<std::int64_t> step_count_;  ///< Of the first rank whose optimizer counts its steps.
  /// Each rank's vectors; none if its file is lost.
  std::vector<std::vector<torch::StoredTensor>> ranks_;
};

}  // namespace ferry::zero
