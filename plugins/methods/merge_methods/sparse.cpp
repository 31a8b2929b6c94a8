// The methods that thin each model's difference from the base before adding: TIES, breadcrumbs, DARE and DELLA.
#include <cmath>
#include <numeric>

#include "linear.hpp"
#include "ranking.hpp"

namespace ferry::methods {
namespace {

enum class Thinning {
  largest,           ///< Keeps the largest magnitudes.
  without_outliers,  ///< The same, but for the very largest.
  at_random,
  by_rank_in_row  ///< At random, and the larger in a row the more likely.
};

constexpr double draw_range = 0x1p32;

/// The indices of a row's values by rising magnitude, and equal ones in their order. A radix sort takes a tenth of the
/// time of std::sort here.
void sort_by_keys(std::span<const std::uint32_t> keys, std::vector<std::uint32_t>& order,
                  std::vector<std::uint32_t>& spare) {
  order.resize(keys.size());
  spare.resize(keys.size());
  std::iota(order.begin(), order.end(), 0);
  for (unsigned shift = 0; shift < 32; shift += 8) {
    std::array<std::uint32_t, 257> starts{};
    for (const std::uint32_t key : keys) ++starts[(key >> shift & 255U) + 1];
    if (starts[(keys[0] >> shift & 255U) + 1] == keys.size()) continue;
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    for (const std::uint32_t index : order) spare[starts[keys[index] >> shift & 255U]++] = index;
    std::swap(order, spare);
  }
}

class Thinned final : public Merged {
 public:
  Thinned(const MergeInput& input, Thinning thinning, bool elects)
      : Merged(input),
        thinning_(thinning),
        elects_(elects),
        weights_(weights_of(input)),
        ranking_(model_count(), has_outliers() ? 2 : 1),
        factors_(model_count(), 1),
        sums_(2 * model_count()) {
    for (std::size_t model = 0; model < model_count(); ++model) densities_.push_back(checked_density(model));
    const bool thins = std::any_of(densities_.begin(), densities_.end(), [](double density) { return density < 1; });
    ranking_passes_ = thins && (thinning == Thinning::largest || has_outliers()) ? Ranking::pass_count : 0;
    rescales_ = thins && input.value("rescale") != 0;
    unit_ = thins && thinning == Thinning::by_rank_in_row ? row_length() : 1;
    if (elects && input.value("normalize") != 0 && model_count() == 1 && weights_[0] != 1 && weights_[0] != 0)
      refuse_parameters("with one model, normalising cancels its weight", "set 'normalize: false', or the weight to 1");
  }

  TileSizes sizes() const override {
    const std::uint64_t partial_bytes = ranking_passes_ > 0 ? ranking_.partial_bytes() : sums_.size() * sizeof(double);
    return sizes_for(unit_, ranking_passes_ + (rescales_ ? 1 : 0), partial_bytes, 1);
  }

  void measure(const Tile& tile, std::span<std::byte> partial, std::span<std::byte> scratch) const override {
    for_each_strip(
        tile, strip_for(unit_), scratch, [&](std::uint64_t first, std::span<float> /*base*/, const Strips& strips) {
          const std::span<std::uint32_t> keys = words_after(strips);
          for (std::size_t model = 0; model < model_count(); ++model) {
            const std::span<float> values = strips[model];
            if (tile.pass < ranking_passes_) {
              kernels().magnitude_keys(values.data(), values.size(), keys.data());
              ranking_.count(tile.pass, model, keys, partial, kernels());
              continue;
            }
            as_span<double>(partial)[2 * model] += kernels().sum_magnitudes(values.data(), values.size());
            thin(model, first, values, keys);
            as_span<double>(partial)[2 * model + 1] += kernels().sum_magnitudes(values.data(), values.size());
          }
        });
  }

  void combine(const Tile& tile, std::span<const std::byte> partial) override {
    if (tile.pass < ranking_passes_) {
      ranking_.combine(partial);
      if (is_last(tile)) tile.pass == 0 ? ranking_.seek(wanted_ranks()) : ranking_.conclude();
      return;
    }
    // Rescaling gives each difference its L1 norm back.
    constexpr double least_norm = 1e-7;
    for (std::size_t at = 0; at < sums_.size(); ++at) sums_[at] += as_span<const double>(partial)[at];
    require_finite_sums(sums_);
    for (std::size_t model = 0; is_last(tile) && model < model_count(); ++model) {
      if (sums_[2 * model] >= least_norm && sums_[2 * model + 1] >= least_norm)
        factors_[model] = float(sums_[2 * model] / sums_[2 * model + 1]);
    }
  }

  void compute(const Tile& tile, std::span<std::byte> out, std::span<std::byte> scratch) const override {
    const std::span<float> sums = as_span<float>(out);
    const Strips strips = read_differences(tile.first, sums, as_span<float>(scratch));
    const bool normalises = input().value("normalize") != 0;
    const double lambda = input().value("lambda");
    const double factor = lambda / (normalises ? divisor_of(weights_) : 1);
    for (std::size_t model = 0; model < model_count(); ++model) {
      thin(model, tile.first, strips[model], words_after(strips));
      if (factors_[model] != 1) kernels().scale(strips[model].data(), tile.count, factors_[model]);
      if (!elects_)
        kernels().add_scaled(sums.data(), strips[model].data(), tile.count, float(factor * weights_[model]));
    }
    if (!elects_) return;
    const std::vector<float> weights{weights_.begin(), weights_.end()};
    kernels().add_elected(sums.data(), strips.stack(), {weights.data(), true, normalises, 0, float(lambda)});
  }

 private:
  bool has_outliers() const { return thinning_ == Thinning::without_outliers; }

  /// The run of scratch memory that follows the models'.
  std::span<std::uint32_t> words_after(const Strips& strips) const {
    return as_span<std::uint32_t>(std::as_writable_bytes(strips[model_count()]));
  }

  double checked_density(std::size_t model) const {
    const double density = input().value("density", model);
    if (density < 0) refuse_parameters("a density cannot be negative");
    if (has_outliers() && (input().value("gamma", model) < 0 || input().value("gamma", model) > 1))
      refuse_parameters("'gamma' must be from 0 to 1");
    if (thinning_ != Thinning::by_rank_in_row || density >= 1 || density == 0) return density;
    const double spread = std::abs(input().value("epsilon", model));
    if (density + spread >= 1 || density - spread <= 0)
      refuse_parameters("density plus or minus epsilon must lie between 0 and 1", "lower 'epsilon'");
    return density;
  }

  std::uint64_t share_of_all(double share) const {
    return std::uint64_t(std::min(share, 1.0) * double(input().count()));
  }

  std::uint64_t kept_count(std::size_t model) const {
    const std::uint64_t count = share_of_all(densities_[model]);
    return has_outliers() || densities_[model] == 0 ? count : std::max<std::uint64_t>(count, 1);
  }

  /// Of the smallest and, with outliers, of the largest magnitude that each model keeps.
  std::vector<std::uint64_t> wanted_ranks() const {
    std::vector<std::uint64_t> ranks;
    for (std::size_t model = 0; model < model_count(); ++model) {
      const std::uint64_t kept = std::max<std::uint64_t>(kept_count(model), 1);
      const std::uint64_t others = input().count() - kept;
      const std::uint64_t least =
          others - (has_outliers() ? std::min(others, share_of_all(input().value("gamma", model))) : 0);
      ranks.push_back(least);
      if (has_outliers()) ranks.push_back(least + kept - 1);
    }
    return ranks;
  }

  /// Every value whose magnitude equals a threshold is kept, so the result does not depend on the elements' order.
  void thin(std::size_t model, std::uint64_t first, std::span<float> values, std::span<std::uint32_t> words) const {
    const double density = densities_[model];
    if (density >= 1) return;
    if (ranking_passes_ > 0 ? kept_count(model) == 0 : density == 0)
      return std::fill(values.begin(), values.end(), 0.0F);
    if (ranking_passes_ > 0)
      return kernels().keep_between(values.data(), values.size(), ranking_.key(model),
                                    has_outliers() ? ranking_.key(model, 1) : UINT32_MAX);
    const std::uint64_t seed = input().seeds[model];
    if (thinning_ == Thinning::at_random)
      return kernels().keep_drawn(seed, first, values.size(), values.data(), std::uint32_t(density * draw_range));

    kernels().draw(seed, first, values.size(), words.data());
    const double spread = input().value("epsilon", model);
    const double step = unit_ == 1 ? 0 : 2 * spread / double(unit_ - 1);
    std::vector<std::uint32_t> keys(unit_);
    std::vector<std::uint32_t> order;
    std::vector<std::uint32_t> spare;
    for (std::size_t row = 0; row < values.size(); row += unit_) {
      kernels().magnitude_keys(&values[row], unit_, keys.data());
      sort_by_keys(keys, order, spare);
      for (std::size_t rank = 0; rank < unit_; ++rank) {
        const double chance = unit_ == 1 ? density : density - spread + step * double(rank);
        const std::size_t at = row + order[rank];
        values[at] *= float(words[at] < chance * draw_range);
      }
    }
  }

  Thinning thinning_;
  bool elects_;
  std::vector<double> weights_;
  std::vector<double> densities_;
  Ranking ranking_;
  std::size_t ranking_passes_ = 0;
  bool rescales_ = false;
  std::uint64_t unit_ = 1;
  std::vector<float> factors_;
  std::vector<double> sums_;  ///< Each model's L1 norm, before and after thinning.
};

}  // namespace

void add_sparse_methods(Plugin& plugin) {
  struct Variant {
    const char* name;
    const char* summary;
    Thinning thinning;
    bool elects;
    bool normalises;
  };
  using enum Thinning;
  for (const Variant& variant : std::to_array<Variant>({
           {"ties", "Keeps the largest differences, and of those the ones whose signs agree", largest, true, true},
           {"breadcrumbs", "Adds the large differences, but not the very largest", without_outliers, false, false},
           {"breadcrumbs_ties", "As breadcrumbs, with the election of signs", without_outliers, true, false},
           {"dare_linear", "Adds differences that are kept at random and rescaled", at_random, false, false},
           {"dare_ties", "As dare_linear, with the election of signs", at_random, true, false},
           {"della", "As della_linear, with the election of signs", by_rank_in_row, true, true},
           {"della_linear", "As dare_linear, but large differences are kept more often", by_rank_in_row, false, false},
       })) {
    const bool is_random = variant.thinning == at_random || variant.thinning == by_rank_in_row;
    MergeRules rules{FERRY_BASE_REQUIRED,
                     {weight_parameter,
                      {"density", 1, FERRY_PARAMETER_PER_MODEL},
                      {"lambda", 1, 0},
                      switch_parameter("normalize", variant.normalises),
                      switch_parameter("rescale", is_random)}};
    if (variant.thinning == without_outliers) rules.parameters.push_back({"gamma", 0.01, FERRY_PARAMETER_PER_MODEL});
    if (variant.thinning == by_rank_in_row) rules.parameters.push_back({"epsilon", 0.15, FERRY_PARAMETER_PER_MODEL});
    add_method(plugin, variant.name, variant.summary, std::move(rules),
               [variant](const MergeInput& input, Catalog& catalog) {
                 return computed<Thinned>(catalog, input, variant.thinning, variant.elects);
               });
  }
}

}  // namespace ferry::methods
