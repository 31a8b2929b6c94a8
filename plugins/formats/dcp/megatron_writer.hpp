// Megatron's torch_dist: a DCP with the further items and files that megatron-core asks for when it loads one.
#pragma once

#include "writer.hpp"

namespace ferry::megatron {

class Writer final : public dcp::Writer {
 public:
  void lay_out(Layout& layout) override;
};

}  // namespace ferry::megatron
