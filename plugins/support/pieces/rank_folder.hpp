// What every writer of a file for each rank does first.
#pragma once

#include "ferry/layout.hpp"

namespace ferry::pieces {

/// `patterns` match the files of an earlier save, which may have had more ranks.
void start_rank_folder(Layout& layout, std::initializer_list<std::string_view> patterns);

}  // namespace ferry::pieces
