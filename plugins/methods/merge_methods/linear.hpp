// A weighted sum of the models, which most methods end in.
#pragma once

#include "merged.hpp"

namespace ferry::methods {

/// With a base, it is the base plus the weighted differences from it.
class WeightedSum : public Merged {
 public:
  WeightedSum(const MergeInput& input, std::vector<double> weights) : Merged(input), weights_(std::move(weights)) {}

  TileSizes sizes() const override;
  void compute(const Tile& tile, std::span<std::byte> out, std::span<std::byte> scratch) const override;
  bool can_compute_bf16() const override { return is_bf16(); }
  bool compute_bf16(const Tile& tile, std::span<std::byte> out, std::span<std::byte> scratch) const override;

 protected:
  void set_weights(std::vector<double> weights) { weights_ = std::move(weights); }

 private:
  std::vector<double> weights_;
};

/// The parameter "weight" of each model.
std::vector<double> weights_of(const MergeInput& input);
/// Divides them by their sum. Fails if that is zero.
std::vector<double> normalised(std::vector<double> weights);
/// As mergekit divides task vectors: a sum near zero counts as 1.
double divisor_of(const std::vector<double>& weights);

/// The same tensor, with the base as the first of its models.
MergeInput with_base_as_model(MergeInput input);

}  // namespace ferry::methods
