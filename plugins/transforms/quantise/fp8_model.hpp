// A model folder in FP8, as compressed-tensors describes it for transformers and vLLM.
#pragma once

#include "ferry/catalog.hpp"

namespace ferry::quantise {

struct Fp8Request {
  bool is_in_blocks;
  std::vector<std::string> spared;  ///< Globs.
};

/// From "fp8" or "fp8-block", and any "GLOB=keep". None if the text names neither.
std::optional<Fp8Request> parse_fp8_request(std::string_view text);

void quantise_to_fp8(const CheckpointView& model, const Fp8Request& request, Catalog& catalog);

}  // namespace ferry::quantise
