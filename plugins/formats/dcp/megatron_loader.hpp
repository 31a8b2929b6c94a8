// Megatron's checkpoints: a folder of iterations, one in torch_dist, or one in ranks' files.
#pragma once

#include "ferry/interfaces.hpp"

namespace ferry::megatron {

class Loader final : public TensorLoader {
 public:
  Match probe(const Input& input) const override;
  void load(const Input& input, Catalog& catalog) const override;
};

}  // namespace ferry::megatron
