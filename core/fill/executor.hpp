// Filling outputs with tensors, in parallel and within the memory budget.
#pragma once

#include "fill/schedule.hpp"

namespace ferry::core {

/// One pass over some targets. They must outlive it.
class Execution {
 public:
  Execution(std::span<const Target> targets, Workers& workers);

  /// Writes this share of the segments that are not written yet, and reads its share of what is left to verify.
  void run(Share share = {}, const Schedule::OnFinished& on_finished = {});
  /// The CRC-32s of the inputs and outputs, in an order that is the same in every process.
  std::vector<Crc32Sum*> sums();
  /// Once the sums are complete: fails if an input's checksum does not hold.
  void judge() const { verifier_.judge(); }

 private:
  void claim(Segment& segment);

  std::span<const Target> targets_;
  Workers& workers_;
  Budget budget_;
  Verifier verifier_;
  std::vector<std::vector<Verifier::Claim>> claims_;
  std::vector<ColumnGroup> groups_;
  std::uint64_t bytes_ = 0;
};

/// Writes the segments that are not written yet, and verifies the inputs of all.
void execute(std::span<const Target> targets, Workers& workers);

}  // namespace ferry::core
