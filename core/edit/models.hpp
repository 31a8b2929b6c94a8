// Opening the models that a recipe names.
#pragma once

#include "load/catalog.hpp"

namespace ferry::core {

/// As `open_model` in ferry/host.h.
std::unique_ptr<Checkpoint> open_model(const ferry_model_request& request, Catalog& catalog);

/// As `take_companions` in ferry/host.h. Returns `named`.
std::unique_ptr<Checkpoint> take_companions(const Checkpoint& model, Catalog& catalog);

}  // namespace ferry::core
