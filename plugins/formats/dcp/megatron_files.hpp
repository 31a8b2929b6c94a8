// What a torch_dist checkpoint has beyond the DCP that it is.
#pragma once

#include <string_view>

namespace ferry::megatron {

/// Names the backend, and so marks the folder.
inline constexpr std::string_view backend_file = "metadata.json";
/// The state that all ranks share, `args` among it. Older releases keep it in this file, and newer ones in this item.
inline constexpr std::string_view common_file = "common.pt";
inline constexpr std::string_view common_item = "common_state/shard_0_1";

}  // namespace ferry::megatron
