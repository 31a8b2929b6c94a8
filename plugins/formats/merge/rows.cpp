#include "rows.hpp"

namespace ferry::merge {
namespace {

constexpr std::uint64_t pass_elements = 64 << 10;

class PlannedRows final : public Tiled {
 public:
  PlannedRows(RowPlan plan, std::vector<Source> matrices, std::uint64_t rows, std::uint64_t columns)
      : plan_(std::move(plan)), matrices_(std::move(matrices)), columns_(columns), is_padded_(rows > plan_.size()) {}

  TileSizes sizes() const override {
    const std::uint64_t pass_tile = std::max<std::uint64_t>(pass_elements / columns_, 1) * columns_;
    return {.tile_elements = columns_,
            .pass_count = is_padded_ ? 1U : 0U,
            .pass_tile_elements = pass_tile,
            .pass_scratch_bytes = pass_tile * sizeof(float),
            .partial_bytes = columns_ * sizeof(double)};
  }

  std::vector<Source> inputs() const override {
    std::vector<Source> used = matrices_;
    std::erase_if(used, [](const Source& source) { return !source; });
    return used;
  }

  void compute(const Tile& tile, std::span<std::byte> out, std::span<std::byte> /*scratch*/) const override {
    const std::span<float> values = as_span<float>(out);
    for (std::size_t at = read_planned(tile, values).size(); at < values.size(); ++at)
      values[at] = float(sums_[at % columns_] / double(plan_.size()));
  }

  void measure(const Tile& tile, std::span<std::byte> partial, std::span<std::byte> scratch) const override {
    const std::span<double> sums = as_span<double>(partial);
    for (std::span<float> rest = read_planned(tile, as_span<float>(scratch)); !rest.empty();
         rest = rest.subspan(columns_)) {
      for (std::size_t column = 0; column < columns_; ++column) sums[column] += rest[column];
    }
  }

  void combine(const Tile& /*tile*/, std::span<const std::byte> partial) override {
    sums_.resize(columns_);
    for (std::size_t column = 0; column < columns_; ++column) sums_[column] += as_span<const double>(partial)[column];
  }

 private:
  /// Fills the tile's rows as far as the plan has them, and returns those.
  std::span<float> read_planned(const Tile& tile, std::span<float> values) const {
    const std::size_t first = tile.first / columns_;
    const std::size_t end = std::max(first, std::min<std::size_t>(first + tile.count / columns_, plan_.size()));
    for (std::size_t row = first; row < end;) {
      const std::size_t run = run_from(row, end);
      read_mean(plan_.donors_of(row), values.subspan((row - first) * columns_, run * columns_));
      row += run;
    }
    return values.first((end - first) * columns_);
  }

  /// How many rows from this one on are neighbours in one matrix too, and so take one read.
  std::size_t run_from(std::size_t row, std::size_t end) const {
    const auto first = plan_.donors_of(row);
    std::size_t count = 1;
    for (; first.size() == 1 && row + count < end; ++count) {
      const auto next = plan_.donors_of(row + count);
      if (next.size() != 1 || next[0].matrix != first[0].matrix || next[0].row != first[0].row + count) break;
    }
    return count;
  }

  void read_mean(std::span<const RowPlan::Donor> donors, std::span<float> values) const {
    if (donors.empty()) return std::fill(values.begin(), values.end(), 0.0F);
    Floats{matrices_[donors[0].matrix]}.read(donors[0].row * columns_, values);
    if (donors.size() == 1) return;
    std::vector<float> other(values.size());
    for (const RowPlan::Donor& donor : donors.subspan(1)) {
      Floats{matrices_[donor.matrix]}.read(donor.row * columns_, other);
      for (std::size_t at = 0; at < values.size(); ++at) values[at] += other[at];
    }
    for (float& value : values) value /= float(donors.size());
  }

  RowPlan plan_;
  std::vector<Source> matrices_;
  std::uint64_t columns_;
  bool is_padded_;
  std::vector<double> sums_;
};

}  // namespace

std::unique_ptr<Tiled> planned_rows(RowPlan plan, std::vector<Source> matrices, std::uint64_t rows,
                                    std::uint64_t columns) {
  return std::make_unique<PlannedRows>(std::move(plan), std::move(matrices), rows, columns);
}

}  // namespace ferry::merge
