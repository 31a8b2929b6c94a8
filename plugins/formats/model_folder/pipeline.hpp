// A diffusers folder as one checkpoint: "unet/" has the tensors "unet.*", and its further variants "unet@fp16.*".
#pragma once

#include "ferry/value.hpp"
#include "names.hpp"

namespace ferry::index {

inline constexpr char variant_mark = '@';

inline bool is_pipeline_index(std::string_view name) { return models::is_among(name, models::pipeline_files); }

/// Whether a subfolder, with its slash, can be a component.
bool is_component_folder(std::string_view folder);

struct Component {
  std::string root;   ///< What its tensors' names start with, before a dot.
  std::size_t entry;  ///< Among the weight names.
};

/// One for each variant in each subfolder.
std::vector<Component> find_components(const std::vector<WeightName>& names);

/// The keys that start with this root, without it, and those that start with none of the roots.
Value metadata_of_component(const Value& metadata, std::string_view root, const std::vector<std::string>& roots);

}  // namespace ferry::index
