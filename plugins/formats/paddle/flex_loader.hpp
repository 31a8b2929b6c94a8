#pragma once

#include "ferry/interfaces.hpp"

namespace ferry::paddle {

class FlexLoader final : public TensorLoader {
 public:
  Match probe(const Input& input) const override;
  void load(const Input& input, Catalog& catalog) const override;
  void scan(const Input& input, Catalog& catalog) const override;
};

}  // namespace ferry::paddle
