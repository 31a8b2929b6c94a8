#pragma once

#include "ferry/interfaces.hpp"
#include "params.hpp"

namespace ferry::paddle {

class ParamsLoader final : public TensorLoader {
 public:
  Match probe(const Input& input) const override;
  void load(const Input& input, Catalog& catalog) const override;
  void scan(const Input& input, Catalog& catalog) const override;
};

}  // namespace ferry::paddle
