// What dequantising does to a checkpoint's tensors.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "ferry/tiled.hpp"

namespace ferry::dequantise {

struct Expansion {
  std::vector<std::size_t> inputs;  ///< Tensors, the weight first.
  /// Computes F32 from the sources of those.
  std::function<std::unique_ptr<Tiled>(std::span<const Source> inputs)> make;
};

/// By the index of the tensor.
struct Changes {
  std::map<std::size_t, Expansion> expansions;
  std::set<std::size_t> dropped;
};

}  // namespace ferry::dequantise
