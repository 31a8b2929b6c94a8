// What the name of a tensor in one of Megatron's rank files says about it.
#pragma once

#include "pieces/model_parallel.hpp"

namespace ferry::megatron {

/// Such as "model1.decoder.layers.3.mlp.experts.local_experts.0.linear_fc1.weight".
struct StoredName {
  /// A number, and where its digits are in `key`.
  struct Number {
    std::uint64_t value;
    std::size_t start;
    std::size_t length;
  };

  /// The key, with these added to its layer's and its expert's numbers.
  std::string renumbered(std::uint64_t first_layer, std::uint64_t first_expert) const;

  std::string_view whole;
  std::string_view key;  ///< Its name in the model.
  std::uint64_t chunk;   ///< Of a virtual pipeline.
  std::optional<Number> layer;
  std::optional<Number> expert;
};

/// Nothing for a tensor that is no weight of the model.
std::optional<StoredName> parse_name(std::string_view whole);

/// `file` is any that has the tensor.
pieces::Sharing sharing_of(const StoredName& name, const pieces::RankFile& file);

}  // namespace ferry::megatron
