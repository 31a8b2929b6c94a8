// The option "quantize": a mix for the whole model, and types for single tensors.
#pragma once

#include "mixes.hpp"

namespace ferry::quantise {

struct Override {
  std::string glob;
  Dtype type;
};

struct Request {
  const Mix* mix = nullptr;  ///< Without one, only the overrides change anything.
  std::vector<Override> overrides;
};

/// From "MIX,GLOB=TYPE,...".
Request parse_request(std::string_view text);

}  // namespace ferry::quantise
