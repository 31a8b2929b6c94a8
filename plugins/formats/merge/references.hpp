// The ways in which a recipe names a model.
#pragma once

#include "recipe.hpp"

namespace ferry::merge {

/// From "PATH[@REVISION][+ADAPTER[@REVISION]]", or a mapping with `model` and `lora`.
Reference reference_of(const yaml::Node& node);

/// "owner/name" for a model on the Hub; otherwise empty.
std::string hub_name_of(std::string_view path);

}  // namespace ferry::merge
