#include "fold.hpp"

#include <cmath>

#include "loops.hpp"

namespace ferry::lora {
namespace {

// Smaller tiles stay in the L2 cache, but BLAS packs all of a factor again for each.
constexpr std::uint64_t tile_values = 256 << 10;
// The kernels of OpenBLAS take this many rows at a time.
constexpr std::uint64_t row_group = 12;
// A factor is read and kept in panels of this length and depth.
constexpr std::uint64_t panel_length = Blas::longest_side;
constexpr std::uint64_t panel_depth = Blas::deepest;

std::uint64_t rows_of_tile(std::uint64_t columns) {
  const std::uint64_t rows = std::max<std::uint64_t>(tile_values / columns, 1);
  return rows < row_group ? rows : rows - rows % row_group;
}

/// From `at` to the end of its panel, or to `end`.
std::uint64_t rest_of_panel(std::uint64_t at, std::uint64_t end) {
  return std::min(panel_length - at % panel_length, end - at);
}

/// A unit of length zero has no direction, and stays zero.
std::vector<float> factors_for(const Floats& magnitudes, std::uint64_t first, const std::vector<double>& squares) {
  std::vector<float> factors(squares.size());
  magnitudes.read_finite(first, factors);
  for (std::size_t unit = 0; unit < factors.size(); ++unit)
    factors[unit] = squares[unit] == 0 ? 0 : float(factors[unit] / std::sqrt(squares[unit]));
  return factors;
}

std::span<float> row_of(const Tile& tile, std::span<float> values, std::size_t row) {
  return values.subspan(row * tile.columns, tile.columns);
}

void add_unit_squares(const Tile& tile, std::span<float> values, bool is_by_column, double* squares) {
  for (std::size_t row = 0; row < tile.rows; ++row) {
    if (is_by_column) {
      add_squares(row_of(tile, values, row), squares);
    } else {
      squares[row] += sum_of_squares(row_of(tile, values, row));
    }
  }
}

}  // namespace

Fold::Fold(Floats start, ShapeView shape, std::vector<Step> steps, std::shared_ptr<Workshop> workshop)
    : start_(std::move(start)),
      steps_(std::move(steps)),
      workshop_(std::move(workshop)),
      rows_(shape.empty() ? 1 : shape[0]),
      columns_(element_count(shape) / rows_),
      tile_rows_(rows_of_tile(columns_)),
      tile_columns_(std::min(columns_, tile_values)),
      tiles_per_row_((columns_ - 1) / tile_columns_ + 1),
      first_passes_(steps_.size()) {}

std::vector<Source> Fold::inputs() const {
  std::vector<Source> sources{start_.source()};
  for (const Step& step : steps_) {
    if (const auto* product = std::get_if<Product>(&step)) {
      sources.push_back(product->of_rows.values.source());
      sources.push_back(product->of_columns.values.source());
    } else if (const auto* addend = std::get_if<Addend>(&step)) {
      sources.push_back(addend->values.source());
    } else {
      sources.push_back(std::get<Rescaling>(step).magnitudes.source());
    }
  }
  return sources;
}

bool Fold::spans_tiles(const Rescaling& rescaling) const {
  return rescaling.is_by_column ? tile_rows_ < rows_ : tiles_per_row_ > 1;
}

bool Fold::needs_first_pass() const {
  return std::any_of(steps_.begin(), steps_.end(), [this](const Step& step) {
    return std::holds_alternative<Rescaling>(step) && spans_tiles(std::get<Rescaling>(step));
  });
}

std::uint64_t Fold::tile_count() const { return ((rows_ - 1) / tile_rows_ + 1) * tiles_per_row_; }

std::uint64_t Fold::tile_with(std::uint64_t value_index) const {
  return value_index / columns_ / tile_rows_ * tiles_per_row_ + value_index % columns_ / tile_columns_;
}

Tile Fold::tile(std::uint64_t index) const {
  const std::uint64_t row = index / tiles_per_row_ * tile_rows_;
  const std::uint64_t column = index % tiles_per_row_ * tile_columns_;
  return {row, column, std::min(tile_rows_, rows_ - row), std::min(tile_columns_, columns_ - column),
          row * columns_ + column};
}

void Fold::compute(const Tile& tile, std::span<float> values, std::size_t step_count) const {
  start_.read(tile.first, values);
  for (std::size_t step = 0; step < step_count; ++step) {
    if (const auto* addend = std::get_if<Addend>(&steps_[step])) {
      std::vector<float> addends(values.size());
      addend->values.read_finite(tile.first, addends);
      add_scaled(values, addends.data(), addend->factor);
    } else if (std::holds_alternative<Product>(steps_[step])) {
      add_product(step, tile, values.data());
    } else {
      rescale(step, tile, values);
    }
  }
}

std::shared_ptr<Slot> Fold::panel(std::size_t step, bool is_of_rows, std::uint64_t begin,
                                  std::uint64_t first_rank) const {
  const auto& product = std::get<Product>(steps_[step]);
  const Factor& factor = is_of_rows ? product.of_rows : product.of_columns;
  const std::uint64_t whole_length = is_of_rows ? rows_ : columns_;
  const std::size_t length = rest_of_panel(begin, whole_length);
  const std::size_t depth = std::min(panel_depth, product.rank - first_rank);
  const std::uint64_t first =
      factor.is_rank_major ? first_rank * whole_length + begin : begin * product.rank + first_rank;
  auto slot = workshop_->panels.slot({owner(), 2 * step + (is_of_rows ? 1 : 0), first}, length * depth);
  slot->fill([&](std::span<float> values) {
    const std::uint64_t stride = factor.is_rank_major ? whole_length : product.rank;
    const std::size_t line = factor.is_rank_major ? length : depth;
    if (line == stride) return factor.values.read_finite(first, values);
    for (std::size_t at = 0; at < values.size() / line; ++at)
      factor.values.read_finite(first + at * stride, values.subspan(at * line, line));
  });
  return slot;
}

void Fold::add_product(std::size_t step, const Tile& tile, float* values) const {
  const auto& product = std::get<Product>(steps_[step]);
  for (std::uint64_t rank = 0; rank < product.rank; rank += panel_depth) {
    const std::size_t depth = std::min(panel_depth, product.rank - rank);
    // The part of a panel from `at` on. BLAS takes the left one as [length, depth] and the right as [depth, length].
    const auto from = [&](const Slot& slot, const Factor& factor, std::uint64_t at, bool is_left) -> Matrix {
      const std::span<const float> all = slot.values();
      if (factor.is_rank_major) return {&all[at % panel_length], all.size() / depth, is_left};
      return {&all[at % panel_length * depth], depth, !is_left};
    };
    for (std::uint64_t row = tile.row, rows = 0; row < tile.row + tile.rows; row += rows) {
      rows = rest_of_panel(row, tile.row + tile.rows);
      const auto left = panel(step, true, row - row % panel_length, rank);
      for (std::uint64_t column = tile.column, columns = 0; column < tile.column + tile.columns; column += columns) {
        columns = rest_of_panel(column, tile.column + tile.columns);
        const auto right = panel(step, false, column - column % panel_length, rank);
        workshop_->blas.add_product(product.factor, from(*left, product.of_rows, row, true),
                                    from(*right, product.of_columns, column, false), rows, columns, depth,
                                    values + (row - tile.row) * tile.columns + (column - tile.column), tile.columns);
      }
    }
  }
}

void Fold::rescale(std::size_t step, const Tile& tile, std::span<float> values) const {
  const auto& rescaling = std::get<Rescaling>(steps_[step]);
  const std::uint64_t first_unit = rescaling.is_by_column ? tile.column : tile.row;
  std::vector<float> own_factors;
  if (!spans_tiles(rescaling)) {
    std::vector<double> squares(rescaling.is_by_column ? tile.columns : tile.rows);
    add_unit_squares(tile, values, rescaling.is_by_column, squares.data());
    own_factors = factors_for(rescaling.magnitudes, first_unit, squares);
  }
  const float* factors = own_factors.empty() ? &first_pass(step)[first_unit] : own_factors.data();
  for (std::size_t row = 0; row < tile.rows; ++row) {
    if (rescaling.is_by_column) {
      multiply_each(row_of(tile, values, row), factors);
    } else {
      multiply(row_of(tile, values, row), factors[row]);
    }
  }
}

const std::vector<float>& Fold::first_pass(std::size_t step) const {
  FirstPass& pass = first_passes_[step];
  const std::lock_guard lock{pass.mutex};
  if (!pass.factors.empty()) return pass.factors;
  const auto& rescaling = std::get<Rescaling>(steps_[step]);
  std::vector<double> squares(rescaling.is_by_column ? columns_ : rows_);
  std::vector<float> values;
  for (std::uint64_t index = 0; index < tile_count(); ++index) {
    const Tile one = tile(index);
    values.resize(one.size());
    compute(one, values, step);
    add_unit_squares(one, values, rescaling.is_by_column, &squares[rescaling.is_by_column ? one.column : one.row]);
  }
  return pass.factors = factors_for(rescaling.magnitudes, 0, squares);
}

}  // namespace ferry::lora
