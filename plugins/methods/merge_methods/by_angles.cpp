#include "by_angles.hpp"

#include <cmath>

namespace ferry::methods {
namespace {

constexpr std::uint64_t most_columns = 1 << 18;

void add_dot_products(const Kernels& kernels, const Strips& strips, std::size_t models, std::size_t first,
                      std::size_t count, std::span<double> sums) {
  for (std::size_t one = 0; one < models; ++one) {
    for (std::size_t other = one; other < models; ++other)
      sums[one * models + other] += kernels.dot(&strips[one][first], &strips[other][first], count);
  }
}

void add_partial_sums(std::span<const std::byte> partial, std::vector<double>& sums) {
  const auto found = as_span<const double>(partial);
  sums.resize(found.size());
  for (std::size_t at = 0; at < sums.size(); ++at) sums[at] += found[at];
  require_finite_sums(found);
}

class ByWholeTensors final : public WeightedSum {
 public:
  ByWholeTensors(const MergeInput& input, ChooseWeights choose) : WeightedSum(input, {}), choose_(std::move(choose)) {}

  TileSizes sizes() const override {
    TileSizes sizes = sizes_for(1, 1, model_count() * model_count() * sizeof(double));
    sizes.scratch_bytes = WeightedSum::sizes().scratch_bytes;
    return sizes;
  }

  void measure(const Tile& tile, std::span<std::byte> partial, std::span<std::byte> scratch) const override {
    if (is_bf16() && !input().base && model_count() == 2 && try_measure_pair(tile, as_span<double>(partial), scratch))
      return;
    for_each_strip(tile, strip_for(1), scratch,
                   [&](std::uint64_t /*first*/, std::span<float> /*base*/, const Strips& strips) {
                     add_dot_products(kernels(), strips, model_count(), 0, strips.count(), as_span<double>(partial));
                   });
  }

  void combine(const Tile& tile, std::span<const std::byte> partial) override {
    add_partial_sums(partial, sums_);
    if (is_last(tile)) set_weights(choose_({model_count(), sums_}));
  }

 private:
  /// The commonest merge of all, SLERP of two BF16 models, takes one sweep and no F32 copies. Returns false if the
  /// squares are too large for that.
  bool try_measure_pair(const Tile& tile, std::span<double> sums, std::span<std::byte> scratch) const {
    // The scratch memory has room for three strips of F32.
    const std::uint64_t strip = 3 * strip_for(1);
    PairProducts total{};
    for (std::uint64_t done = 0; done < tile.count; done += strip) {
      const PairProducts found =
          kernels().dot_bf16(read_bf16(tile.first + done, std::min(strip, tile.count - done), scratch));
      total = {total.first + found.first, total.both + found.both, total.second + found.second};
    }
    if (!std::isfinite(total.first + total.second)) return false;
    sums[0] = total.first;
    sums[1] = total.both;
    sums[3] = total.second;
    return true;
  }

  ChooseWeights choose_;
  std::vector<double> sums_;
};

class ByRows final : public Merged {
 public:
  ByRows(const MergeInput& input, ChooseWeights choose)
      : Merged(input), choose_(std::move(choose)), length_(row_length()) {}

  TileSizes sizes() const override { return sizes_for(length_, 0, 0); }

  void compute(const Tile& tile, std::span<std::byte> out, std::span<std::byte> scratch) const override {
    const std::span<float> values = as_span<float>(out);
    std::fill(values.begin(), values.end(), 0.0F);
    const Strips strips = read_differences(tile.first, values, as_span<float>(scratch));
    for (std::size_t row = 0; row < tile.count; row += length_) {
      std::vector<double> sums(model_count() * model_count());
      add_dot_products(kernels(), strips, model_count(), row, length_, sums);
      require_finite_sums(sums);
      const std::vector<double> weights = choose_({model_count(), sums});
      for (std::size_t model = 0; model < model_count(); ++model)
        kernels().add_scaled(&values[row], &strips[model][row], length_, float(weights[model]));
    }
  }

 private:
  ChooseWeights choose_;
  std::uint64_t length_;
};

class ByColumns final : public Merged {
 public:
  ByColumns(const MergeInput& input, ChooseWeights choose)
      : Merged(input),
        choose_(std::move(choose)),
        columns_(input.count() / input.shape.front()),
        pairs_(model_count() * model_count()) {
    if (columns_ > most_columns)
      throw Error(Errc::limit, concat("the method works on columns, and takes at most ", most_columns));
  }

  TileSizes sizes() const override { return sizes_for(1, 1, columns_ * pairs_ * sizeof(double)); }

  void measure(const Tile& tile, std::span<std::byte> partial, std::span<std::byte> scratch) const override {
    const std::size_t models = model_count();
    for_each_strip(
        tile, strip_for(1), scratch, [&](std::uint64_t first, std::span<float> /*base*/, const Strips& strips) {
          for (std::size_t at = 0; at < strips.count(); ++at) {
            const std::span<double> sums = as_span<double>(partial).subspan((first + at) % columns_ * pairs_);
            for (std::size_t one = 0; one < models; ++one) {
              for (std::size_t other = one; other < models; ++other)
                sums[one * models + other] += double(strips[one][at]) * strips[other][at];
            }
          }
        });
  }

  void combine(const Tile& tile, std::span<const std::byte> partial) override {
    add_partial_sums(partial, sums_);
    if (!is_last(tile)) return;
    for (std::size_t column = 0; column < columns_; ++column) {
      for (const double weight : choose_({model_count(), std::span{sums_}.subspan(column * pairs_, pairs_)}))
        weights_.push_back(float(weight));
    }
    sums_ = std::vector<double>{};
  }

  void compute(const Tile& tile, std::span<std::byte> out, std::span<std::byte> scratch) const override {
    const std::span<float> values = as_span<float>(out);
    std::fill(values.begin(), values.end(), 0.0F);
    const Strips strips = read_differences(tile.first, values, as_span<float>(scratch));
    for (std::size_t at = 0; at < tile.count; ++at) {
      const float* weights = &weights_[(tile.first + at) % columns_ * model_count()];
      for (std::size_t model = 0; model < model_count(); ++model) values[at] += weights[model] * strips[model][at];
    }
  }

 private:
  ChooseWeights choose_;
  std::uint64_t columns_;
  std::size_t pairs_;
  std::vector<double> sums_;
  std::vector<float> weights_;
};

}  // namespace

Source merge_by_angles(const MergeInput& input, Vectors vectors, ChooseWeights choose, Catalog& catalog) {
  if (vectors == Vectors::whole_tensors || input.shape.size() < 2)
    return computed<ByWholeTensors>(catalog, input, std::move(choose));
  if (vectors == Vectors::rows) return computed<ByRows>(catalog, input, std::move(choose));
  return computed<ByColumns>(catalog, input, std::move(choose));
}

}  // namespace ferry::methods
