#pragma once

#include "ferry/interfaces.hpp"

namespace ferry::index {

/// Names files as transformers does: one part is a single file, and several are shards with an index.
class Writer final : public TensorWriter {
 public:
  void lay_out(Layout& layout) override;
};

}  // namespace ferry::index
