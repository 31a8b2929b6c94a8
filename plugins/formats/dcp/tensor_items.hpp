// The torch.save archives that hold one bare tensor each.
#pragma once

#include <unordered_map>

#include "pieces/replicas.hpp"
#include "torch/records.hpp"

namespace ferry::dcp {

/// There is one for each rank and tensor, but their pickles differ only by dtype and shape, so each is parsed once.
class TensorItems {
 public:
  explicit TensorItems(Catalog& catalog) : catalog_(catalog) {}

  pieces::Replica read(const Source& item);

 private:
  const pickle::Pickle& parsed(const torch::Records& records);

  Catalog& catalog_;
  std::unordered_map<std::string, pickle::Pickle> pickles_;
};

}  // namespace ferry::dcp
