// NumPy arrays and scalars in a pickle.
#pragma once

#include "torch/stored_tensor.hpp"

namespace ferry::torch {

/// Empty if it is no array of numbers.
std::optional<StoredTensor> find_array(pickle::Object object, Catalog& catalog);

/// Empty unless it is a NumPy scalar that a Python bool, int or float can stand for.
std::optional<Value> find_scalar(pickle::Object object);

}  // namespace ferry::torch
