#pragma once

#include "ferry/interfaces.hpp"

namespace ferry::paddle {

class ParamsWriter final : public TensorWriter {
 public:
  void lay_out(Layout& layout) override;
};

}  // namespace ferry::paddle
