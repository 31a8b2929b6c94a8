#include "table.hpp"

#include "terminal.hpp"

namespace ferry::cli {
namespace {

// One very long cell should not push all the others apart.
constexpr std::size_t widest_column = 90;
constexpr std::size_t gap = 2;

/// In characters. A plain loop, since this file is built with little inlining and a listing may have millions of cells.
std::size_t width_of(std::string_view text) {
  std::size_t width = 0;
  for (const char byte : text) width += (std::uint8_t(byte) & 0xC0U) != 0x80 ? 1 : 0;
  return width;
}

}  // namespace

void print_table(const Row& heading, std::string_view alignments, std::size_t row_count,
                 const std::function<Row(std::size_t)>& row_at) {
  struct Cell {
    std::uint32_t size;
    std::uint32_t width;
  };
  // There may be millions of rows, so their text is kept in one piece.
  std::string text;
  std::vector<Cell> cells;
  cells.reserve((row_count + 1) * heading.size());
  std::vector<std::size_t> widths(heading.size());
  for (std::size_t index = 0; index <= row_count; ++index) {
    const Row row = index == 0 ? heading : row_at(index - 1);
    for (std::size_t column = 0; column < widths.size(); ++column) {
      text += row.at(column);
      cells.push_back({std::uint32_t(row[column].size()), std::uint32_t(width_of(row[column]))});
      widths[column] = std::max(widths[column], std::min<std::size_t>(cells.back().width, widest_column));
    }
  }

  std::string line;
  std::size_t position = 0;
  for (auto cell = cells.begin(); cell != cells.end();) {
    line.clear();
    std::size_t spaces = 0;
    for (std::size_t column = 0; column < widths.size(); ++column, position += cell++->size) {
      const std::size_t padding = widths[column] - std::min<std::size_t>(widths[column], cell->width);
      const bool is_right = alignments[column] == 'r';
      spaces += is_right ? padding : 0;
      if (cell->size > 0) line.append(std::exchange(spaces, 0), ' ').append(text, position, cell->size);
      spaces += (is_right ? 0 : padding) + gap;
    }
    print(line += '\n');
  }
}

}  // namespace ferry::cli
