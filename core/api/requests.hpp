// The C side's options as the core's requests.
#pragma once

#include "load/open.hpp"
#include "save/save.hpp"

namespace ferry::core {

Settings settings_of(const ferry_setting* settings, std::size_t count);
OpenRequest request_of(const ferry_open_options* options);
SaveRequest request_of(const ferry_save_options* options);
/// Empty if the callback is null.
Workers::Report report_to(int (*on_progress)(void*, std::uint64_t, std::uint64_t), void* user);

}  // namespace ferry::core
