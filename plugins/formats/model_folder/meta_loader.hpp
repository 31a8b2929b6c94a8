// Meta's folders: params.json, and a consolidated.NN.pth for each tensor-parallel rank.
#pragma once

#include "ferry/interfaces.hpp"

namespace ferry::index {

class MetaLoader final : public TensorLoader {
 public:
  Match probe(const Input& input) const override;
  void load(const Input& input, Catalog& catalog) const override;
};

}  // namespace ferry::index
