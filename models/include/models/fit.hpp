// Whether weights are the ones that a config describes. Loaders fill what is missing with random values, in silence.
#pragma once

#include "models/config.hpp"

namespace ferry::models {

struct StoredTensor {
  std::string_view name;
  std::optional<ShapeView> shape;  ///< None if only an index told of it.
  bool is_float = true;            ///< False for integers and for quantised types.
};

/// The weights that the config came with.
struct Reference {
  std::vector<StoredTensor> tensors;
  /// Sizes that the user put into the config since, and that the new weights may therefore have.
  std::vector<std::uint64_t> new_sizes;
};

struct Fit {
  std::vector<std::string> faults;    ///< Each makes the loaded model wrong, or keeps it from loading.
  std::vector<std::string> remedies;  ///< Flags that are likely to settle them, such as "--config vocab_size=8".
  std::vector<std::string> warnings;  ///< Of tensors that loaders will pass by, and of a head that is left out.
};

/// Compares with what the config's class has under every config, and with the reference, which may have no tensors.
/// `is_for_transformers` is false for weights that another library lays out in its own way.
Fit check_fit(const config::Config& config, const std::vector<StoredTensor>& tensors, const Reference& reference,
              bool is_for_transformers);

}  // namespace ferry::models
