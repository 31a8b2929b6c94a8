// The folder that a model comes from, and the one that it goes to.
#pragma once

#include "ferry/layout.hpp"
#include "models/config.hpp"
#include "names.hpp"

namespace ferry::index {

struct Folders {
  explicit Folders(Layout& into)
      : layout(into),
        checkpoint(into.checkpoint()),
        source_names(checkpoint.companions()),
        destination_names(into.destination().companions()) {}

  bool source_has(std::string_view name) const {
    return std::binary_search(source_names.begin(), source_names.end(), name);
  }
  bool destination_has(std::string_view name) const {
    return std::binary_search(destination_names.begin(), destination_names.end(), name);
  }

  /// The source's, or else the one that the destination has already.
  std::optional<config::Config> config_of(std::string_view subfolder) const {
    const std::string path = concat(subfolder, config_name);
    try {
      return config::Config::of(source_has(path) ? checkpoint : layout.destination(), path, layout);
    } catch (const Error& error) {
      if (error.code() == Errc::denied) throw;
      layout.warn(concat("the config was not checked against the weights: ", error.message()));
      return std::nullopt;
    }
  }

  Layout& layout;
  CheckpointView checkpoint;
  std::vector<std::string> source_names;
  std::vector<std::string> destination_names;
};

}  // namespace ferry::index
