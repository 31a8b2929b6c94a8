// Whether boxes tile a shape.
#pragma once

#include "model/tensor.hpp"

namespace ferry::core {

struct CoverageFault {
  Box region;
  std::vector<std::size_t> boxes;  ///< Those that cover the region: none, or more than one.
};

/// The boxes must not be empty, and must lie inside the shape.
std::optional<CoverageFault> find_coverage_fault(const Shape& shape, const std::vector<Box>& boxes);

}  // namespace ferry::core
