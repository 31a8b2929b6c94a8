// Measuring how much of an update a 16-bit result loses.
#pragma once

#include "fold.hpp"

namespace ferry::lora {

class RoundingSample {
 public:
  /// `type` is what the fold will be rounded to.
  void offer(std::shared_ptr<const Fold> fold, const Dtype& type);
  /// Computes one tile each of a few of the folds.
  void report(const Session& session) const;

 private:
  std::vector<std::shared_ptr<const Fold>> folds_;
  Dtype dtype_;
};

}  // namespace ferry::lora
