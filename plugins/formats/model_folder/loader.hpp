#pragma once

#include "ferry/interfaces.hpp"

namespace ferry::index {

inline constexpr ferry_option adapter_option{
    "adapter", "ask|ignore", "Of a folder with a model and an adapter, convert the model alone (default ask)",
    FERRY_OPTION_READ};

/// Reads {"metadata": {...}, "weight_map": {tensor: file}}, or a model folder.
class Loader final : public TensorLoader {
 public:
  Match probe(const Input& input) const override;
  void load(const Input& input, Catalog& catalog) const override;
};

}  // namespace ferry::index
