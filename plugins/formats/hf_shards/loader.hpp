#pragma once

#include "ferry/interfaces.hpp"

namespace ferry::hf_shards {

/// Where torch puts the ranks' files when it also merges them.
inline constexpr std::string_view subfolder = "sharded/";

class Loader final : public TensorLoader {
 public:
  Match probe(const Input& input) const override;
  void load(const Input& input, Catalog& catalog) const override;
};

}  // namespace ferry::hf_shards
