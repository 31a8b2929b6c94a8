// Merging models in C++. In C, open the recipe with the format FERRY_MERGE_FORMAT.
#pragma once

#include "ferry/context.hpp"
#include "ferry/merge_method.h"

namespace ferry {

/// The merge that a recipe's text describes, in YAML or JSON. Nothing is computed until a tensor is read or saved.
/// Among the `options`' settings are the format's reading options, such as "random-seed".
inline Checkpoint merge(const Context& context, std::string_view recipe, OpenOptions options = {}) {
  options.format = FERRY_MERGE_FORMAT;
  // A stream is copied, so the text need not outlive the result.
  const auto read = [&recipe](std::span<std::byte> buffer) {
    const std::size_t count = recipe.copy(reinterpret_cast<char*>(buffer.data()), buffer.size());
    recipe.remove_prefix(count);
    return count;
  };
  return context.open_stream({.read = read}, options);
}

}  // namespace ferry
