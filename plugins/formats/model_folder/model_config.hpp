// Making a model's config.json fit the weights that are written beside it.
#pragma once

#include "models/config.hpp"
#include "tensors.hpp"

namespace ferry::index {

/// The float type of most elements.
struct MainDtype {
  std::string_view name;    ///< As configs spell it; empty if there are no floats.
  bool is_changed = false;  ///< Some values are cast or computed.
};

/// Whether it is one of the four types that configs name, and so no quantised one.
bool is_plain_float(const Dtype& type);

MainDtype main_dtype(const Tensors& tensors);

/// `entry` is the file name by which the weights will open. Says what it changes.
void fit_config(config::Config& settings, std::string_view config_path, const Tensors& tensors, std::string_view entry,
                const Session& session);

/// Python's loaders read a config only as plain UTF-8.
std::optional<std::string> encoding_fault(const config::Config& settings, std::string_view config_path);

}  // namespace ferry::index
