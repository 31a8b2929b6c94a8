// Whether an update's tensors have the shapes that the base needs. Each function fails if they do not.
#pragma once

#include "lora/updates.hpp"

namespace ferry::lora {

void require_fit_in_place_of(const TensorInfo& old, const TensorInfo& saved);
/// `shape` is that of the saved tensor, if an adapter replaces the base's.
void require_fit_to_weight(const Update& update, std::string_view name, ShapeView shape);
void require_fit_to_bias(const Update& update, std::string_view name, ShapeView shape);

}  // namespace ferry::lora
