// The methods that choose, element by element, which changes to take: nearswap, RAM, SCE and Arcee Fusion.
#include <cmath>
#include <numeric>

#include "ranking.hpp"

namespace ferry::methods {
namespace {

class NearSwap final : public Merged {
 public:
  explicit NearSwap(const MergeInput& input) : Merged(input), limit_(float(input.value("t"))) {
    if (limit_ < 0) refuse_parameters("'t' cannot be negative");
  }

  TileSizes sizes() const override { return sizes_for(1, 0, 0); }
  void compute(const Tile& tile, std::span<std::byte> out, std::span<std::byte> scratch) const override {
    const std::span<float> values = as_span<float>(out);
    const std::span<const float> changes = read_differences(tile.first, values, as_span<float>(scratch))[0];
    for (std::size_t at = 0; at < tile.count; ++at) values[at] += std::clamp(changes[at], -limit_, limit_);
  }

 private:
  float limit_;
};

/// The mean of the models that changed an element. With `boosts`, a change that only one model made counts for more,
/// the more of that model's changes are shared.
class Ram final : public Merged {
 public:
  Ram(const MergeInput& input, bool boosts)
      : Merged(input),
        boosts_(boosts),
        least_change_(float(input.value("epsilon"))),
        counts_(2 * model_count()),
        factors_(model_count(), 1) {}

  TileSizes sizes() const override { return sizes_for(1, boosts_ ? 1 : 0, counts_.size() * sizeof(std::uint64_t)); }

  void measure(const Tile& tile, std::span<std::byte> partial, std::span<std::byte> scratch) const override {
    const std::span<std::uint64_t> counts = as_span<std::uint64_t>(partial);
    for_each_strip(tile, strip_for(1), scratch,
                   [&](std::uint64_t /*first*/, std::span<float> /*base*/, const Strips& strips) {
                     for (std::size_t at = 0; at < strips.count(); ++at) {
                       const std::size_t is_shared = changers_at(strips, at) > 1 ? 1 : 0;
                       for (std::size_t model = 0; model < model_count(); ++model)
                         counts[2 * model + is_shared] += is_changed(strips[model][at]) ? 1 : 0;
                     }
                   });
  }

  void combine(const Tile& tile, std::span<const std::byte> partial) override {
    for (std::size_t at = 0; at < counts_.size(); ++at) counts_[at] += as_span<const std::uint64_t>(partial)[at];
    for (std::size_t model = 0; is_last(tile) && model < model_count(); ++model) {
      const double ratio = double(counts_[2 * model + 1]) / double(std::max<std::uint64_t>(counts_[2 * model], 1));
      factors_[model] = float(1 + input().value("r") * std::min(input().value("alpha"), ratio));
    }
  }

  void compute(const Tile& tile, std::span<std::byte> out, std::span<std::byte> scratch) const override {
    const std::span<float> values = as_span<float>(out);
    const Strips strips = read_differences(tile.first, values, as_span<float>(scratch));
    for (std::size_t at = 0; at < tile.count; ++at) {
      const std::size_t changers = changers_at(strips, at);
      float sum = 0;
      for (std::size_t model = 0; model < model_count(); ++model)
        sum += is_changed(strips[model][at]) ? strips[model][at] * (changers == 1 ? factors_[model] : 1) : 0;
      values[at] += sum / float(std::max<std::size_t>(changers, 1));
    }
  }

 private:
  /// A NaN counts as a change, so that it does not vanish.
  bool is_changed(float difference) const { return std::abs(difference) > least_change_ || std::isnan(difference); }
  std::size_t changers_at(const Strips& strips, std::size_t at) const {
    std::size_t count = 0;
    for (std::size_t model = 0; model < model_count(); ++model) count += is_changed(strips[model][at]) ? 1 : 0;
    return count;
  }

  bool boosts_;
  float least_change_;
  std::vector<std::uint64_t> counts_;  ///< Of each model's own changes, and of its shared ones.
  std::vector<float> factors_;
};

/// Select the elements on which the models differ most, calculate a weight for each model, and erase the minority.
class Sce final : public Merged {
 public:
  explicit Sce(const MergeInput& input) : Merged(input), share_(input.value("select_topk")), squares_(model_count()) {
    if (share_ < 1 && model_count() == 1)
      refuse_parameters("one model has no variance to select by, so the result would be the base",
                        "set 'select_topk' to 1");
  }

  TileSizes sizes() const override {
    return sizes_for(1, ranking_passes() + 1, count_offset() + sizeof(std::uint64_t), 1);
  }

  void measure(const Tile& tile, std::span<std::byte> partial, std::span<std::byte> scratch) const override {
    for_each_strip(tile, strip_for(1), scratch,
                   [&](std::uint64_t /*first*/, std::span<float> /*base*/, const Strips& strips) {
                     if (tile.pass < ranking_passes()) {
                       const std::span<const std::uint32_t> keys = variance_keys(strips);
                       as_span<std::uint64_t>(partial.subspan(count_offset()))[0] +=
                           std::uint64_t(std::count(keys.begin(), keys.end(), 0));
                       return ranking_.count(tile.pass, 0, keys, partial, kernels());
                     }
                     select(strips);
                     for (std::size_t model = 0; model < model_count(); ++model)
                       as_span<double>(partial)[model] +=
                           kernels().dot(strips[model].data(), strips[model].data(), strips.count());
                   });
  }

  void combine(const Tile& tile, std::span<const std::byte> partial) override {
    if (tile.pass < ranking_passes()) {
      ranking_.combine(partial);
      if (tile.pass == 0) agreed_count_ += as_span<const std::uint64_t>(partial.subspan(count_offset()))[0];
      if (!is_last(tile)) return;
      selected_count_ = std::uint64_t(std::max(share_, 0.0) * double(input().count() - agreed_count_));
      return tile.pass == 0 ? ranking_.seek(std::array{input().count() - std::max<std::uint64_t>(selected_count_, 1)})
                            : ranking_.conclude();
    }
    for (std::size_t model = 0; model < model_count(); ++model)
      squares_[model] += as_span<const double>(partial)[model];
    if (!is_last(tile)) return;
    const double total = std::accumulate(squares_.begin(), squares_.end(), 0.0);
    for (const double squares : squares_)
      weights_.push_back(
          float(total / double(input().count()) < least ? 1.0 / double(model_count()) : squares / total));
  }

  void compute(const Tile& tile, std::span<std::byte> out, std::span<std::byte> scratch) const override {
    const Strips strips = read_differences(tile.first, as_span<float>(out), as_span<float>(scratch));
    select(strips);
    kernels().add_elected(as_span<float>(out).data(), strips.stack(), {weights_.data(), false, true, float(least), 1});
  }

 private:
  static constexpr double least = 1e-6;

  std::size_t ranking_passes() const { return share_ < 1 ? Ranking::pass_count : 0; }
  /// In a partial result, where the count of the elements without variance lies.
  std::uint64_t count_offset() const {
    return std::max(ranking_passes() > 0 ? ranking_.partial_bytes() : 0, model_count() * sizeof(double));
  }

  std::span<const std::uint32_t> variance_keys(const Strips& strips) const {
    const std::span<std::uint32_t> keys = as_span<std::uint32_t>(std::as_writable_bytes(strips[model_count()]));
    for (std::size_t at = 0; at < strips.count(); ++at) {
      double mean = 0;
      for (std::size_t model = 0; model < model_count(); ++model) mean += strips[model][at];
      mean /= double(model_count());
      double squares = 0;
      for (std::size_t model = 0; model < model_count(); ++model)
        squares += (strips[model][at] - mean) * (strips[model][at] - mean);
      keys[at] = std::bit_cast<std::uint32_t>(float(squares / double(model_count()))) << 1U;
    }
    return keys;
  }

  void select(const Strips& strips) const {
    if (share_ >= 1) return;
    const std::span<const std::uint32_t> keys = variance_keys(strips);
    for (std::size_t model = 0; model < model_count(); ++model) {
      for (std::size_t at = 0; at < strips.count(); ++at)
        strips[model][at] *= float(selected_count_ > 0 && keys[at] >= ranking_.key(0));
    }
  }

  double share_;
  Ranking ranking_{1, 1};
  std::uint64_t agreed_count_ = 0;
  std::uint64_t selected_count_ = 0;
  std::vector<double> squares_;
  std::vector<float> weights_;
};

/// Takes the model's value where its change, times the divergence of its row, is an outlier among all.
class ArceeFusion final : public Merged {
 public:
  explicit ArceeFusion(const MergeInput& input) : Merged(input), length_(row_length()) {}

  TileSizes sizes() const override { return sizes_for(length_, Ranking::pass_count, ranking_.partial_bytes(), 1); }

  void measure(const Tile& tile, std::span<std::byte> partial, std::span<std::byte> scratch) const override {
    const std::uint64_t strip = strip_for(length_);
    for (std::uint64_t done = 0; done < tile.count; done += strip) {
      const Strips memory{as_span<float>(scratch), 3, std::min(strip, tile.count - done)};
      score(tile.first + done, memory[0], memory[1], memory[2]);
      const std::span<std::uint32_t> keys = as_span<std::uint32_t>(std::as_writable_bytes(memory[0]));
      std::transform(memory[2].begin(), memory[2].end(), keys.begin(), key_of);
      ranking_.count(tile.pass, 0, keys, partial, kernels());
    }
  }

  void combine(const Tile& tile, std::span<const std::byte> partial) override {
    ranking_.combine(partial);
    if (!is_last(tile)) return;
    const std::uint64_t last = input().count() - 1;
    if (tile.pass == 0) return ranking_.seek(std::array{last / 4, last / 2, last * 3 / 4});
    ranking_.conclude();
    threshold_ = quartile(1) + 1.5F * (quartile(2) - quartile(0));
  }

  void compute(const Tile& tile, std::span<std::byte> out, std::span<std::byte> scratch) const override {
    const Strips memory{as_span<float>(scratch), 2, tile.count};
    const std::span<float> values = as_span<float>(out);
    score(tile.first, values, memory[0], memory[1]);
    for (std::size_t at = 0; at < tile.count; ++at)
      values[at] = memory[1][at] < threshold_ ? values[at] : memory[0][at];
  }

 private:
  static constexpr std::uint32_t sign_bit = 0x80000000;

  /// Keys have the order of the scores, which rounding can make a little negative.
  static std::uint32_t key_of(float score) {
    const auto bits = std::bit_cast<std::uint32_t>(score);
    return (bits & sign_bit) != 0 ? ~bits : bits | sign_bit;
  }
  float quartile(std::size_t index) const {
    const std::uint32_t key = ranking_.key(0, index);
    return std::bit_cast<float>((key & sign_bit) != 0 ? key ^ sign_bit : ~key);
  }

  static void softmax(std::span<const float> row, std::vector<double>& out) {
    constexpr double floor = 1e-8;
    const float largest = *std::max_element(row.begin(), row.end());
    out.resize(row.size());
    std::transform(row.begin(), row.end(), out.begin(),
                   [largest](float value) { return std::exp(double(value) - largest); });
    const double sum = std::accumulate(out.begin(), out.end(), 0.0);
    for (double& value : out) value = value / sum + floor;
  }

  void score(std::uint64_t first, std::span<float> base, std::span<float> model, std::span<float> scores) const {
    input().base->read(first, base);
    input().models[0].read(first, model);
    std::vector<double> of_base;
    std::vector<double> of_model;
    for (std::size_t row = 0; row < base.size(); row += length_) {
      softmax(base.subspan(row, length_), of_base);
      softmax(model.subspan(row, length_), of_model);
      double divergence = 0;
      for (std::size_t at = 0; at < length_; ++at) divergence += of_model[at] * std::log(of_model[at] / of_base[at]);
      for (std::size_t at = row; at < row + length_; ++at)
        scores[at] = std::abs(model[at] - base[at]) * float(divergence);
    }
  }

  std::uint64_t length_;
  Ranking ranking_{1, 3};
  float threshold_ = 0;
};

}  // namespace

void add_selective_methods(Plugin& plugin) {
  constexpr ferry_merge_parameter least_change{"epsilon", 1e-5, 0};
  add_method(plugin, "nearswap", "Moves each of the base's values towards the model's, by at most t",
             {FERRY_BASE_REQUIRED, {{"t", 0, FERRY_PARAMETER_REQUIRED}}, 1, 1},
             [](const MergeInput& input, Catalog& catalog) { return computed<NearSwap>(catalog, input); });
  add_method(plugin, "ram", "The mean of the models that changed each value", {FERRY_BASE_REQUIRED, {least_change}},
             [](const MergeInput& input, Catalog& catalog) { return computed<Ram>(catalog, input, false); });
  add_method(plugin, "ramplus_tl", "As ram, and strengthens what only one model changed",
             {FERRY_BASE_REQUIRED, {least_change, {"r", 0.1, 0}, {"alpha", 0.2, 0}}},
             [](const MergeInput& input, Catalog& catalog) { return computed<Ram>(catalog, input, true); });
  add_method(plugin, "sce", "Selects by variance, weighs by size, and elects signs",
             {FERRY_BASE_REQUIRED, {{"select_topk", 1, 0}}},
             [](const MergeInput& input, Catalog& catalog) { return computed<Sce>(catalog, input); });
  add_method(plugin, "arcee_fusion", "Takes the model's most important changes", {FERRY_BASE_REQUIRED, {}, 1, 1},
             [](const MergeInput& input, Catalog& catalog) { return computed<ArceeFusion>(catalog, input); });
}

}  // namespace ferry::methods
