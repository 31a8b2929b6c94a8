// The few things that a change of layout does with the values themselves.
#pragma once

#include "operations.hpp"

namespace ferry::layout {

/// Adds a number to every value, in F32. The result keeps the item's dtype, and is rounded only when it is written.
Operation add(float number, Catalog& catalog);

/// A tensor of floats, the reading of which fails at a NaN or an infinity. So the check needs no pass of its own.
View checked_to_be_finite(const CheckpointView& checkpoint, std::size_t index, Catalog& catalog);

/// A vector of F32.
View view_of_values(std::vector<float> values, Catalog& catalog);

}  // namespace ferry::layout
