// Text in aligned columns.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace ferry::cli {

using Row = std::vector<std::string>;

/// `alignments` has 'l' or 'r' for each column. Each row is asked for once, in order.
void print_table(const Row& heading, std::string_view alignments, std::size_t row_count,
                 const std::function<Row(std::size_t)>& row_at);

}  // namespace ferry::cli
