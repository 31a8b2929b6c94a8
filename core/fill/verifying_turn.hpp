// Keeping threads that read from the same checksummed range from each verifying it.
#pragma once

#include <vector>

#include "fill/workers.hpp"
#include "io/source.hpp"

namespace ferry::core {

/// The sole right to verify some ranges. Threads that want one of them wait, and then find its outcome known.
class VerifyingTurn {
 public:
  /// Waits until no other thread has a turn for any of the ranges. Cancelling the workers ends the wait.
  VerifyingTurn(const std::vector<const Window*>& ranges, Workers& workers);
  VerifyingTurn(const VerifyingTurn&) = delete;
  VerifyingTurn& operator=(const VerifyingTurn&) = delete;
  ~VerifyingTurn() { release(); }

 private:
  bool try_to_take(const std::vector<const Window*>& ranges);
  void release();

  std::vector<const Window*> taken_;
};

}  // namespace ferry::core
