// What the values of each tensor are like.
#pragma once

#include "ferry/compare.h"
#include "fill/workers.hpp"
#include "model/checkpoint.hpp"

namespace ferry::core {

/// For each tensor that holds real numbers, in order.
std::vector<ferry_statistics> statistics_of(const Checkpoint& checkpoint, Workers& workers);

}  // namespace ferry::core
