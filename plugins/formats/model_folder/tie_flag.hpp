// A config that ties tensors whose values differ.
#pragma once

#include "models/config.hpp"
#include "tensors.hpp"

namespace ferry::index {

struct BrokenTie {
  std::string text;
  /// The config with the flag cleared. None if that would leave other tensors random, as in BART.
  std::optional<config::Config> mended;
};

/// May read the tied tensors. A class that ties whatever the flag says, as T5 does, has no broken ties.
std::optional<BrokenTie> find_broken_tie(const config::Config& config, std::string_view config_path,
                                         const Tensors& tensors);

}  // namespace ferry::index
