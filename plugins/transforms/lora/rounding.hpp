// Measuring how much of an update a 16-bit result loses.
#pragma once

#include "ferry/tiled.hpp"

namespace ferry::lora {

class RoundingSample {
 public:
  /// One tensor before and after its fold, and the type that it will be rounded to.
  void offer(const Floats& before, const Floats& after, const Dtype& type);
  /// Reads the start of a few of the tensors.
  void report(const Session& session) const;

 private:
  std::vector<std::pair<Floats, Floats>> tensors_;
  Dtype dtype_;
};

}  // namespace ferry::lora
