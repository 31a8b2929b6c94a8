#pragma once

#include "ferry/interfaces.hpp"

namespace ferry::hf_shards {

inline constexpr ferry_option subfolder_option{
    "sharded-subfolder", "true|false", "Put the ranks' files into sharded/ (default false)", FERRY_OPTION_WRITE};

class Writer final : public TensorWriter {
 public:
  void lay_out(Layout& layout) override;
};

}  // namespace ferry::hf_shards
