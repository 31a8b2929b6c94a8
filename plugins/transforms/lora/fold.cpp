#include "fold.hpp"

#include <cmath>

#include "loops.hpp"

namespace ferry::lora {
namespace {

// Smaller tiles stay in the L2 cache, but each reads all of a factor again.
constexpr std::uint64_t largest_tile = 256 << 10;
// The product kernel takes this many rows at a time.
constexpr std::uint64_t row_group = 6;
// The sums of a pass depend on its tiles, so their size does not follow the budget. A longer row needs a pass.
constexpr std::uint64_t largest_pass_tile = 64 << 10;
constexpr std::size_t least_scratch_floats = 1 << 10;

/// A column or row of length zero has no direction, and stays zero.
std::vector<float> factors_for(const Floats& magnitudes, std::uint64_t first, const std::vector<double>& squares) {
  std::vector<float> factors(squares.size());
  magnitudes.read(first, factors);
  for (std::size_t unit = 0; unit < factors.size(); ++unit)
    factors[unit] = squares[unit] == 0 ? 0 : float(factors[unit] / std::sqrt(squares[unit]));
  return factors;
}

void add_addend(const Addend& addend, const Patch& patch, std::span<float> scratch) {
  for (std::size_t at = 0; at < patch.values.size(); at += scratch.size()) {
    const std::size_t count = std::min(scratch.size(), patch.values.size() - at);
    add_scaled(patch.values.subspan(at, count), addend.values.read(patch.first + at, scratch.first(count)).data(),
               addend.factor);
  }
}

void add_difference(const Difference& difference, const Patch& patch, std::span<float> scratch) {
  const std::uint64_t end =
      std::min({patch.first + patch.values.size(), difference.saved.count(), difference.base.count()});
  const std::size_t half = scratch.size() / 2;
  for (std::uint64_t first = patch.first; first < end; first += half) {
    const std::size_t count = std::min<std::uint64_t>(half, end - first);
    const std::span<float> saved = difference.saved.read(first, scratch.first(count));
    add_scaled(saved, difference.base.read(first, scratch.last(count)).data(), -1);
    add_scaled(patch.values.subspan(first - patch.first, count), saved.data(), difference.factor);
  }
}

}  // namespace

Fold::Fold(const Floats& start, ShapeView shape, Steps steps, const ferry_budget& budget)
    : start_(start),
      differences_(std::move(steps.differences)),
      steps_(std::move(steps.updates)),
      rows_(element_count(shape.first(std::min<std::size_t>(shape.size(), steps.is_stacked ? 2 : 1)))),
      columns_(element_count(shape) / rows_),
      scratch_floats_(least_scratch_floats) {
  // The thread's memory goes half to the tile and half to the factors' panels.
  const std::uint64_t half = budget.thread_bytes / sizeof(float) / 2;
  tile_elements_ = std::clamp<std::uint64_t>(half, least_scratch_floats, largest_tile);
  if (!has_long_rows()) {
    const std::uint64_t rows = std::max<std::uint64_t>(tile_elements_ / columns_, 1);
    tile_elements_ = (rows < row_group ? rows : rows - rows % row_group) * columns_;
  }
  for (std::size_t step = 0; step < steps_.size(); ++step) {
    if (const auto* product = std::get_if<Product>(&steps_[step]))
      scratch_floats_ = std::max(scratch_floats_, product->scratch_floats(half));
    const auto* rescaling = std::get_if<Rescaling>(&steps_[step]);
    const bool follows_other_adapter = step > 1;
    if (rescaling != nullptr && (rescaling->is_by_column || has_long_rows() || follows_other_adapter))
      passes_.push_back({step});
  }
}

bool Fold::has_long_rows() const { return columns_ > largest_pass_tile; }

std::uint64_t Fold::pass_tile_elements() const {
  return std::min(rows_ * columns_, has_long_rows() ? largest_pass_tile : largest_pass_tile / columns_ * columns_);
}

TileSizes Fold::sizes() const {
  // A pass keeps a sum for each column or each row that its tile touches, and may need either kind.
  const std::uint64_t most_sums = std::max(std::min(columns_, largest_pass_tile), pass_tile_elements() / columns_);
  return {.tile_elements = tile_elements_,
          .scratch_bytes = scratch_floats_ * sizeof(float),
          .pass_count = passes_.size(),
          .pass_tile_elements = pass_tile_elements(),
          .pass_scratch_bytes = (scratch_floats_ + pass_tile_elements()) * sizeof(float),
          .partial_bytes = most_sums * sizeof(double)};
}

std::vector<Source> Fold::inputs() const {
  std::vector<Source> sources{start_.source()};
  for (const Difference& difference : differences_) {
    sources.push_back(difference.saved.source());
    sources.push_back(difference.base.source());
  }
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

std::vector<Patch> Fold::patches_of(const Tile& tile, std::span<float> values) const {
  std::vector<Patch> patches;
  for (std::uint64_t first = tile.first; !values.empty();) {
    const std::uint64_t column = first % columns_;
    const std::size_t columns = std::min<std::uint64_t>(columns_ - column, values.size());
    const std::size_t rows = columns == columns_ ? values.size() / columns : 1;
    patches.push_back({first / columns_, column, rows, columns, first, values.first(rows * columns)});
    first += rows * columns;
    values = values.subspan(rows * columns);
  }
  return patches;
}

void Fold::compute(const Tile& tile, std::span<std::byte> out, std::span<std::byte> scratch) const {
  const std::span<float> floats = as_span<float>(scratch);
  for (const Patch& patch : patches_of(tile, as_span<float>(out))) {
    read_start(patch, floats);
    for (std::size_t step = 0; step < steps_.size(); ++step) {
      if (const auto* product = std::get_if<Product>(&steps_[step])) {
        product->add_to(patch, floats);
      } else if (const auto* addend = std::get_if<Addend>(&steps_[step])) {
        add_addend(*addend, patch, floats);
      } else {
        rescale(step, patch);
      }
    }
  }
}

void Fold::read_start(const Patch& patch, std::span<float> scratch) const {
  start_.read(patch.first, patch.values);
  for (const Difference& difference : differences_) add_difference(difference, patch, scratch);
}

void Fold::rescale(std::size_t step, const Patch& patch) const {
  const auto& rescaling = std::get<Rescaling>(steps_[step]);
  const auto pass = std::find_if(passes_.begin(), passes_.end(), [step](const Pass& one) { return one.step == step; });
  if (rescaling.is_by_column) {
    for (std::size_t row = 0; row < patch.rows; ++row) multiply_each(patch.row_at(row), &pass->factors[patch.column]);
  } else if (pass != passes_.end()) {
    for (std::size_t row = 0; row < patch.rows; ++row) multiply(patch.row_at(row), pass->factors[patch.row + row]);
  } else {
    std::vector<double> squares(patch.rows);
    for (std::size_t row = 0; row < patch.rows; ++row) squares[row] = sum_of_squares(patch.row_at(row));
    const std::vector<float> factors = factors_for(rescaling.magnitudes, patch.row, squares);
    for (std::size_t row = 0; row < patch.rows; ++row) multiply(patch.row_at(row), factors[row]);
  }
}

// The partial sums start at the tile's first column, wrapping round, or at its first row.
void Fold::measure(const Tile& tile, std::span<std::byte> partial, std::span<std::byte> scratch) const {
  const Pass& pass = passes_[tile.pass];
  const std::span<float> floats = as_span<float>(scratch);
  double* const sums = as_span<double>(partial).data();
  for (const Patch& patch : patches_of(tile, floats.subspan(scratch_floats_, tile.count))) {
    read_start(patch, floats.first(scratch_floats_));
    std::get<Product>(steps_[pass.step - 1]).add_to(patch, floats.first(scratch_floats_));
    for (std::size_t row = 0; row < patch.rows; ++row) {
      if (rescaling_of(pass).is_by_column) {
        add_squares(patch.row_at(row), sums + (patch.first - tile.first));
      } else {
        sums[patch.row + row - tile.first / columns_] += sum_of_squares(patch.row_at(row));
      }
    }
  }
}

void Fold::combine(const Tile& tile, std::span<const std::byte> partial) {
  Pass& pass = passes_[tile.pass];
  const bool is_by_column = rescaling_of(pass).is_by_column;
  pass.squares.resize(is_by_column ? columns_ : rows_);
  const std::uint64_t first_row = tile.first / columns_;
  const std::uint64_t end = tile.first + tile.count;
  const std::uint64_t first = is_by_column ? tile.first % columns_ : first_row;
  const std::uint64_t count =
      is_by_column ? std::min<std::uint64_t>(columns_, tile.count) : (end - 1) / columns_ + 1 - first_row;
  const auto sums = as_span<const double>(partial);
  for (std::size_t at = 0; at < count; ++at) pass.squares[(first + at) % pass.squares.size()] += sums[at];
  if (end == rows_ * columns_)
    pass.factors = factors_for(rescaling_of(pass).magnitudes, 0, std::exchange(pass.squares, {}));
}

}  // namespace ferry::lora
