#include "table.hpp"

#include "terminal.hpp"

namespace ferry::cli {
namespace {

// One very long cell should not push all the others apart.
constexpr std::size_t widest_column = 90;

std::size_t width_of(std::string_view text) {
  return std::size_t(
      std::count_if(text.begin(), text.end(), [](char byte) { return (std::uint8_t(byte) & 0xC0U) != 0x80; }));
}

}  // namespace

void print_table(const Row& heading, std::string_view alignments, std::size_t row_count,
                 const std::function<Row(std::size_t)>& row_at) {
  std::vector<std::size_t> widths(heading.size());
  const auto measure = [&](const Row& row) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], std::min(width_of(row[column]), widest_column));
    }
  };
  std::string line;
  const auto show = [&](const Row& row) {
    line.clear();
    for (std::size_t column = 0; column < row.size(); ++column) {
      const std::size_t padding = widths[column] - std::min(widths[column], width_of(row[column]));
      const bool is_right = alignments[column] == 'r';
      line.append(is_right ? padding : 0, ' ').append(row[column]).append((is_right ? 0 : padding) + 2, ' ');
    }
    line.erase(line.find_last_not_of(' ') + 1);
    print(line += '\n');
  };
  measure(heading);
  for (std::size_t index = 0; index < row_count; ++index) measure(row_at(index));
  show(heading);
  for (std::size_t index = 0; index < row_count; ++index) show(row_at(index));
}

}  // namespace ferry::cli
