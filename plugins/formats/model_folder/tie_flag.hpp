// Whether a config's tie_word_embeddings fits the weights.
#pragma once

#include "config/config.hpp"
#include "tensors.hpp"

namespace ferry::index {

struct TieFault {
  std::string text;
  std::vector<config::Path> flags_to_clear;  ///< Empty if no change to the config is known to mend it.
};

/// May read the head and the embedding. A config without the flag leaves it to the model's class, and is not judged.
std::optional<TieFault> find_tie_fault(const config::Config& settings, std::string_view config_path,
                                       const Tensors& tensors);

}  // namespace ferry::index
