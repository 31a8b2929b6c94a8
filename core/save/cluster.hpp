// One save, shared among the processes of an executor plugin.
#pragma once

#include "save/save.hpp"

namespace ferry::core {

/// Every process lays out the same files and fills its share of them. The first publishes, if all have succeeded.
ferry_save_result save_on_cluster(const Checkpoint& source, const SaveRequest& request);

}  // namespace ferry::core
