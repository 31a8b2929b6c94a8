#pragma once

#include "ferry/interfaces.hpp"

namespace ferry::gguf {

class Writer final : public TensorWriter {
 public:
  void lay_out(Layout& layout) override;
};

}  // namespace ferry::gguf
