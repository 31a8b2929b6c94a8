// What llama-quantize goes by when it chooses a type for each tensor of a GGUF model.
#pragma once

#include "ferry/dtype.hpp"
#include "ferry/value.hpp"

namespace ferry::models {

/// Whether llama.cpp can run with this tensor in blocks.
bool gguf_can_quantise(std::string_view name, ShapeView shape);

enum class GgufRole { other, head, embedding, attention_key, attention_value, attention_output, down_projection };
/// A fused tensor that holds the attention's values counts as those.
GgufRole gguf_role_of(std::string_view name);
std::optional<std::uint64_t> gguf_layer_of(std::string_view name);

struct GgufFacts {
  std::uint64_t layer_count;
  std::uint64_t expert_count;
  bool is_falcon;
  bool is_70b;  ///< As llama.cpp classes models, by their architecture and layers.
};

/// Fails if the metadata does not give the number of layers.
GgufFacts gguf_facts(const Value& metadata);

}  // namespace ferry::models
