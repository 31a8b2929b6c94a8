#pragma once

#include "ferry/interfaces.hpp"

namespace ferry::index {

/// Reads {"metadata": {...}, "weight_map": {tensor: file}}, or a model folder.
class Loader final : public TensorLoader {
 public:
  Match probe(const Input& input) const override;
  void load(const Input& input, Catalog& catalog) const override;
};

}  // namespace ferry::index
